"""The bar chart of our lead over the fastest peer."""


def lead_chart(leads, colours, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7, 0.19 * len(leads) + 1), layout="constrained")
    axes.barh(list(leads), [lead - 1 for lead in leads.values()], left=1, color=colours)
    axes.set(xscale="log", xlabel="fastest peer's time over ours (right of 1 is a win)", ylim=(len(leads), -1))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(axis="x", which="both", alpha=0.3)
    figure.savefig(path, dpi=80)
