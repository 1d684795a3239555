"""Attention, and the transformer's layers."""

from __future__ import annotations

import collections
from typing import Any

from to_static.nn import functional as F
from to_static.nn.layers.common import Dropout, Linear
from to_static.nn.layers.containers import LayerList
from to_static.nn.layers.layer import Layer
from to_static.nn.layers.norm import LayerNorm
from to_static.tensor import FUNCTIONS, Attr, Tensor

Cache = collections.namedtuple("Cache", ["k", "v"])
StaticCache = collections.namedtuple("StaticCache", ["k", "v"])


class MultiHeadAttention(Layer):
    """A boolean or integer mask is true where attention is allowed; any other is added to the scores."""

    Cache, StaticCache = Cache, StaticCache

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
    ) -> None:
        super().__init__()
        if num_heads < 1 or embed_dim % num_heads:
            raise ValueError(f"embed_dim {embed_dim} does not divide into {num_heads} heads")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.dropout, self.need_weights = dropout, need_weights
        self.q_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)
        self.k_proj = Linear(kdim or embed_dim, embed_dim, weight_attr, bias_attr)
        self.v_proj = Linear(vdim or embed_dim, embed_dim, weight_attr, bias_attr)
        self.out_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)

    def _heads(self, x: Tensor) -> Tensor:
        return x.reshape([0, 0, self.num_heads, self.head_dim]).transpose([0, 2, 1, 3])

    def compute_kv(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        return self._heads(self.k_proj(key)), self._heads(self.v_proj(value))

    def gen_cache(self, key: Tensor, value: Any = None, type: type = Cache) -> Any:
        if type is StaticCache:
            return StaticCache(*self.compute_kv(key, value))
        if value is None:
            key = value = key.new_full([key.shape[0], self.num_heads, 0, self.head_dim], 0)
        return Cache(key, value)

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        q = self._heads(self.q_proj(query))
        if isinstance(cache, StaticCache):
            k, v = cache
        else:
            k, v = self.compute_kv(query if key is None else key, query if value is None else value)
        if isinstance(cache, Cache):
            k, v = cache = Cache(FUNCTIONS["concat"]([cache.k, k], 2), FUNCTIONS["concat"]([cache.v, v], 2))
        scores = (q * self.head_dim**-0.5).matmul(k, transpose_y=True)
        if attn_mask is not None:
            bias = attn_mask.astype(scores.dtype)
            # Half precision has no room for 1e9.
            penalty = 1e4 if scores.dtype == "float16" else 1e9
            scores += (bias - 1) * penalty if attn_mask.dtype.kind in "biu" else bias
        weights = F.softmax(scores)
        if self.dropout:
            weights = F.dropout(weights, self.dropout, training=self.training)
        output = self.out_proj((weights @ v).transpose([0, 2, 1, 3]).reshape([0, 0, self.embed_dim]))
        extras = ((weights,) if self.need_weights else ()) + (() if cache is None else (cache,))
        return (output, *extras) if extras else output


def _each(attribute: Any, count: int) -> list[Any]:
    if isinstance(attribute, (list, tuple)) and len(attribute) != count:
        raise ValueError(f"a list of parameter attributes must have {count} items")
    return list(attribute) if isinstance(attribute, (list, tuple)) else [attribute] * count


class _TransformerLayer(Layer):
    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        layer_norm_eps: float = 1e-5,
    ) -> None:
        super().__init__()
        sizes, inner = (d_model, nhead, dim_feedforward), (dropout, activation, attn_dropout, act_dropout)
        self._config = (*sizes, *inner, normalize_before, weight_attr, bias_attr, layer_norm_eps)
        if activation not in F.__all__:
            raise ValueError(f"`nn.functional` has no activation named {activation!r}")
        self.normalize_before, self._activation = normalize_before, activation
        count, attn_dropout = len(self._attentions) + 1, dropout if attn_dropout is None else attn_dropout
        weights, biases = _each(weight_attr, count), _each(bias_attr, count)
        for name, weight, bias in zip(self._attentions, weights, biases):
            attention = MultiHeadAttention(d_model, nhead, attn_dropout, weight_attr=weight, bias_attr=bias)
            self.add_sublayer(name, attention)
        self.linear1 = Linear(d_model, dim_feedforward, weights[-1], biases[-1])
        self.dropout = Dropout(dropout if act_dropout is None else act_dropout)
        self.linear2 = Linear(dim_feedforward, d_model, weights[-1], biases[-1])
        for number in range(1, count + 1):
            self.add_sublayer(f"norm{number}", LayerNorm(d_model, layer_norm_eps))
            self.add_sublayer(f"dropout{number}", Dropout(dropout))

    def _residual(self, x: Tensor, branch: Tensor, norm: Layer, dropout: Layer) -> Tensor:
        return x + dropout(branch) if self.normalize_before else norm(x + dropout(branch))

    def _attend(
        self,
        attention: Layer,
        norm: Layer,
        dropout: Layer,
        x: Tensor,
        memory: Tensor | None,
        mask: Tensor | None,
        cache: Cache | StaticCache | None,
    ) -> tuple[Tensor, Cache | StaticCache | None]:
        attended = attention(norm(x) if self.normalize_before else x, memory, memory, mask, cache)
        if cache is not None:
            attended, cache = attended
        return self._residual(x, attended, norm, dropout), cache

    def _feed_forward(self, x: Tensor, norm: Layer, dropout: Layer) -> Tensor:
        hidden = getattr(F, self._activation)(self.linear1(norm(x) if self.normalize_before else x))
        return self._residual(x, self.linear2(self.dropout(hidden)), norm, dropout)


class TransformerEncoderLayer(_TransformerLayer):
    _attentions = ("self_attn",)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        x, cache = self._attend(self.self_attn, self.norm1, self.dropout1, src, None, src_mask, cache)
        x = self._feed_forward(x, self.norm2, self.dropout2)
        return x if cache is None else (x, cache)

    def gen_cache(self, src: Tensor) -> Any:
        return self.self_attn.gen_cache(src)


class TransformerDecoderLayer(_TransformerLayer):
    _attentions = ("self_attn", "cross_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        growing, fixed = (None, None) if cache is None else cache
        x, growing = self._attend(self.self_attn, self.norm1, self.dropout1, tgt, None, tgt_mask, growing)
        x, fixed = self._attend(self.cross_attn, self.norm2, self.dropout2, x, memory, memory_mask, fixed)
        x = self._feed_forward(x, self.norm3, self.dropout3)
        return x if cache is None else (x, (growing, fixed))

    def gen_cache(self, memory: Tensor) -> Any:
        return self.self_attn.gen_cache(memory), self.cross_attn.gen_cache(memory, memory, StaticCache)


class _Stack(Layer):
    def __init__(self, layer: _TransformerLayer, num_layers: int, norm: Layer | None) -> None:
        """The layers after the first are made anew, with weights of their own."""
        super().__init__()
        self.layers = LayerList([type(layer)(*layer._config) if depth else layer for depth in range(num_layers)])
        self.num_layers, self.norm = num_layers, norm

    def _run(self, x: Tensor, arguments: tuple[Any, ...], cache: Any) -> Any:
        caches = []
        for depth, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, *arguments)
            else:
                x, new = layer(x, *arguments, cache[depth])
                caches.append(new)
        x = x if self.norm is None else self.norm(x)
        return x if cache is None else (x, caches)

    def gen_cache(self, x: Tensor, /) -> list[Any]:
        return [layer.gen_cache(x) for layer in self.layers]


class TransformerEncoder(_Stack):
    def __init__(self, encoder_layer: TransformerEncoderLayer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        return self._run(src, (src_mask,), cache)


class TransformerDecoder(_Stack):
    def __init__(self, decoder_layer: TransformerDecoderLayer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        return self._run(tgt, (memory, tgt_mask, memory_mask), cache)


class Transformer(Layer):
    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        *layer_arguments: Any,
        custom_encoder: Layer | None = None,
        custom_decoder: Layer | None = None,
        **layer_keywords: Any,
    ) -> None:
        """The other arguments are those of `TransformerEncoderLayer`, from `dropout` on."""
        super().__init__()
        self.d_model, self.nhead = d_model, nhead

        def stack(custom: Layer | None, kind: type, layer_kind: type, depth: int) -> Layer:
            if custom is not None:
                return custom
            layer = layer_kind(d_model, nhead, dim_feedforward, *layer_arguments, **layer_keywords)
            return kind(layer, depth, LayerNorm(d_model))

        encoder = stack(custom_encoder, TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        decoder = stack(custom_decoder, TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.add_sublayer("encoder", encoder)
        self.add_sublayer("decoder", decoder)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Tensor:
        return self.decoder(tgt, self.encoder(src, src_mask=src_mask), tgt_mask=tgt_mask, memory_mask=memory_mask)

    def generate_square_subsequent_mask(self, length: int | Tensor) -> Tensor:
        return FUNCTIONS["full"]([length, length], float("-inf")).triu(1)
