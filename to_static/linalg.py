"""Linear algebra on Tensors, with Paddle's names and arguments."""

from to_static.tensor.wrapping import FUNCTIONS

__all__ = """
    cholesky cholesky_inverse cholesky_solve cond corrcoef cov cross det diagonal eig eigh eigvals eigvalsh
    inv lstsq lu lu_solve lu_unpack matmul matrix_exp matrix_norm matrix_power matrix_rank
    matrix_transpose multi_dot norm pca_lowrank pinv qr slogdet solve svd svd_lowrank svdvals triangular_solve
    vecdot vector_norm
""".split()
globals().update({name: FUNCTIONS[name] for name in __all__})
