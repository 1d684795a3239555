"""Building blocks of neural networks."""

from to_static.nn import functional, initializer, utils
from to_static.nn.clip import ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue
from to_static.nn.layers.common import Dropout, Dropout2D, Embedding, Flatten, Identity, Linear, Pad1D, Pad2D, PReLU
from to_static.nn.layers.containers import LayerDict, LayerList, ParameterList, Sequential
from to_static.nn.layers.convolution import Conv1D, Conv2D, Conv2DTranspose
from to_static.nn.layers.functions import LAYERS as _LAYERS
from to_static.nn.layers.layer import Layer
from to_static.nn.layers.norm import BatchNorm, BatchNorm1D, BatchNorm2D, GroupNorm
from to_static.nn.layers.norm import InstanceNorm1D, InstanceNorm2D, LayerNorm, RMSNorm
from to_static.nn.layers.recurrent import GRU, LSTM, RNN, BiRNN, GRUCell
from to_static.nn.layers.recurrent import LSTMCell, RNNCellBase, SimpleRNN, SimpleRNNCell
from to_static.nn.layers.transformer import MultiHeadAttention, Transformer, TransformerDecoder
from to_static.nn.layers.transformer import TransformerDecoderLayer, TransformerEncoder, TransformerEncoderLayer

globals().update(_LAYERS)
__all__ = ["functional", "initializer", "utils", *(name for name in dir() if name[0].isupper())]
