"""Building blocks of neural networks."""

from to_static.nn import functional, initializer, utils
from to_static.nn.clip import ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue
from to_static.nn.layers.common import Dropout, Dropout2D, Embedding, Flatten, Identity, Linear, Pad1D, Pad2D, PReLU
from to_static.nn.layers.common import PADS as _PADS, Bilinear, CTCLoss, Pad3D
from to_static.nn.layers.containers import LayerDict, LayerList, ParameterDict, ParameterList, Sequential
from to_static.nn.layers.convolution import Conv1D, Conv1DTranspose, Conv2D, Conv2DTranspose, Conv3D, Conv3DTranspose
from to_static.nn.layers.functions import LAYERS as _LAYERS
from to_static.nn.layers.layer import Layer
from to_static.nn.layers.norm import BatchNorm, BatchNorm1D, BatchNorm2D, BatchNorm3D, GroupNorm, SyncBatchNorm
from to_static.nn.layers.norm import InstanceNorm1D, InstanceNorm2D, InstanceNorm3D, LayerNorm, RMSNorm, SpectralNorm
from to_static.nn.layers.recurrent import GRU, LSTM, RNN, BiRNN, GRUCell
from to_static.nn.layers.recurrent import LSTMCell, RNNCellBase, SimpleRNN, SimpleRNNCell
from to_static.nn.layers.transformer import MultiHeadAttention, Transformer, TransformerDecoder
from to_static.nn.layers.transformer import TransformerDecoderLayer, TransformerEncoder, TransformerEncoderLayer
from to_static.tensor import Parameter

globals().update(_LAYERS, **_PADS)
# The names that Paddle also takes from PyTorch.
Module, ModuleDict, ModuleList = Layer, LayerDict, LayerList
_KINDS = "AdaptiveMaxPool CircularPad ConstantPad Conv LPPool ReflectionPad ReplicationPad".split()
globals().update({name[:-1] + "d": item for name, item in globals().items() if name[:-2] in _KINDS})
__all__ = ["functional", "initializer", "utils", *(name for name in dir() if name[0].isupper())]
