"""The models that `export.py` saves. Only it imports this, since it needs Paddle.

A function's parameters name its inputs among `INPUTS`.
"""

import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.vision.models import mobilenetv2, mobilenetv3, resnet, shufflenetv2, squeezenet

# A letter is a dynamic extent. The third item limits the values.
INPUTS = {
    "x": ("float32", ("n", 4, 7, 6), None),
    "y": ("float32", ("n", 4, 7, 6), None),
    "image": ("float32", ("n", 4, "h", "w"), None),
    "fixed": ("float32", (2, 4, 8, 6), None),
    "last": ("float32", ("n", 7, 6, 4), None),
    "line": ("float32", ("n", 4, 9), None),
    "volume": ("float32", ("n", 4, 4, 5, 4), None),
    "m": ("float32", ("n", 6), None),
    "k": ("float32", ("n", 6), None),
    "s": ("float32", (6, 6), None),
    "v": ("float32", (6,), None),
    "d": ("float64", ("n", 6), None),
    "unit": ("float32", ("n", 6), (0.05, 0.95)),
    "i": ("int64", ("n", 6), (-9, 9)),
    "j": ("int64", ("n", 6), (1, 4)),
    "small": ("int32", ("n", 6), (-9, 9)),
    "picks": ("int64", (3,), (0, 4)),
    "pairs": ("int64", (5, 2), (0, 2)),
    "p": ("bool", ("n", 6), None),
    "q": ("bool", ("n", 6), None),
    "ids": ("int64", ("n", "t"), (0, 12)),
    "src": ("float32", ("n", "t", 8), None),
    "tgt": ("float32", ("n", "u", 8), None),
    "fixed_src": ("float32", (2, 5, 8), None),
    "bool_mask": ("bool", ("n", 2, "t", "t"), None),
    "int_mask": ("int64", ("n", 1, 1, "t"), (0, 2)),
    "float_mask": ("float32", ("t", "t"), None),
    "tgt_mask": ("float32", ("u", "u"), None),
}
SIZES = [{"n": 3, "h": 9, "w": 8, "t": 5, "u": 4}, {"n": 2, "h": 12, "w": 11, "t": 7, "u": 2}]
"""Each model is run at both."""


def encoder(layers=2, norm=None, **options):
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, **options), layers, norm)


class Text(nn.Layer):
    """What BERT-like models do around their encoder."""

    def __init__(self):
        super().__init__()
        self.words, self.positions = nn.Embedding(12, 8, padding_idx=0), nn.Embedding(16, 8)
        self.encoder, self.pooler = encoder(1, activation="gelu"), nn.Linear(8, 3)

    def forward(self, ids):
        ones = paddle.ones_like(ids)
        hidden = self.words(ids) + self.positions(paddle.cumsum(ones, axis=-1) - ones)
        mask = paddle.unsqueeze((ids == 0).astype("float32") * -1e4, axis=[1, 2])
        hidden = self.encoder(hidden, mask)
        return hidden, paddle.tanh(self.pooler(hidden[:, 0]))


class Causal(nn.Layer):
    def __init__(self):
        super().__init__()
        self.model = nn.Transformer(8, 2, 1, 1, 16)

    def forward(self, src, tgt):
        return self.model(src, tgt, tgt_mask=self.model.generate_square_subsequent_mask(tgt.shape[1]))


class Ragged(nn.Layer):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(9, 2, direction="bidirect")

    def forward(self, line, j):
        return self.lstm(line, sequence_length=j[:, 0])


class Buffers(nn.Layer):
    def __init__(self):
        super().__init__()
        self.register_buffer("kept", paddle.ones([6]))
        self.register_buffer("positions", paddle.arange(6), persistable=False)
        self.plain, self.unused = paddle.linspace(0, 1, 6), nn.Linear(2, 2)

    def forward(self, m):
        return m * self.kept + self.positions.astype("float32") - self.plain


def classifier(*layers, width):
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Dropout(), nn.Linear(width, 5))


# A layer, and the names of its inputs.
LAYERS = {
    "resnet": (
        classifier(
            nn.Conv2D(4, 8, 3, 2, 1, bias_attr=False),
            nn.BatchNorm2D(8),
            nn.ReLU(),
            nn.MaxPool2D(3, 2, 1),
            resnet.BasicBlock(8, 8),
            resnet.BottleneckBlock(8, 2, groups=2),
            width=8,
        ),
        "image",
    ),
    "mobilenet": (
        classifier(
            mobilenetv2.InvertedResidual(4, 4, 1, 2),
            mobilenetv3.InvertedResidual(4, 8, 6, 5, 2, True, nn.Hardswish, nn.BatchNorm2D),
            width=6,
        ),
        "x",
    ),
    "shufflenet": (
        classifier(
            shufflenetv2.InvertedResidualDS(4, 8, 2, nn.Swish),
            shufflenetv2.InvertedResidual(8, 8, 1),
            width=8,
        ),
        "x",
    ),
    "squeezenet": (classifier(squeezenet.MakeFire(4, 2, 3, 3), width=6), "fixed"),
    "attention": (nn.MultiHeadAttention(8, 2), "src"),
    "attention_weights": (nn.MultiHeadAttention(8, 2, need_weights=True), "src"),
    "encoder_fixed": (encoder(), "fixed_src"),
    "encoder_bool_mask": (encoder(1), "src bool_mask"),
    "encoder_int_mask": (encoder(1, activation="gelu"), "src int_mask"),
    "encoder_norm_first": (encoder(1, nn.LayerNorm(8), normalize_before=True), "src float_mask"),
    "decoder": (nn.TransformerDecoder(nn.TransformerDecoderLayer(8, 2, 16), 1), "tgt src tgt_mask"),
    "transformer": (Causal(), "src tgt"),
    "text": (Text(), "ids"),
    "embedding": (nn.Embedding(12, 3, padding_idx=-2), "ids"),
    "linear": (nn.Linear(6, 3), "m"),
    "lstm": (nn.LSTM(9, 3, 2, "bidirect"), "line"),
    "gru": (nn.GRU(8, 3), "src"),
    "simple_rnn": (nn.SimpleRNN(9, 2, 2), "line"),
    "ragged_lstm": (Ragged(), "line j"),
    "buffers": (Buffers(), "m"),
    "wide": (nn.Linear(6, 700), "m"),
    "conv1d": (nn.Conv1D(4, 3, 3, 2, 1), "line"),
    "conv1d_last": (nn.Conv1D(9, 3, 2, padding="SAME", data_format="NLC"), "line"),
    "conv2d": (nn.Conv2D(4, 6, (3, 2), (2, 1), [1, 0, 2, 1], (1, 2), groups=2), "image"),
    "conv2d_same": (nn.Conv2D(4, 3, 4, 2, "SAME"), "image"),
    "conv2d_same_dilated": (nn.Conv2D(4, 3, 3, 1, "SAME", 2), "x"),
    "conv2d_valid": (nn.Conv2D(4, 3, 3, padding="VALID"), "x"),
    "conv2d_reflect": (nn.Conv2D(4, 3, 3, padding=1, padding_mode="reflect"), "x"),
    "conv2d_last": (nn.Conv2D(4, 3, 3, padding=1, data_format="NHWC"), "last"),
    "conv2d_depthwise": (nn.Conv2D(4, 8, 3, groups=4), "x"),
    "conv3d": (nn.Conv3D(4, 2, (2, 3, 2), (1, 2, 1), 1), "volume"),
    "conv3d_last": (nn.Conv3D(4, 2, 2, data_format="NDHWC"), "volume"),
    "deconv1d": (nn.Conv1DTranspose(4, 3, 3, 2, 1), "line"),
    "deconv2d": (nn.Conv2DTranspose(4, 6, 3, 2, 1, output_padding=1, groups=2), "image"),
    "deconv2d_same": (nn.Conv2DTranspose(4, 2, 3, 2, "SAME"), "x"),
    "deconv2d_last": (nn.Conv2DTranspose(4, 2, 2, dilation=2, data_format="NHWC"), "last"),
    "deconv2d_depthwise": (nn.Conv2DTranspose(4, 4, 2, 2, groups=4), "x"),
    "deconv3d": (nn.Conv3DTranspose(4, 2, 2, 2), "volume"),
    "batch_norm_1d": (nn.BatchNorm1D(6), "m"),
    "batch_norm_last": (nn.BatchNorm2D(4, epsilon=1e-3, data_format="NHWC"), "last"),
    "batch_norm_plain": (nn.BatchNorm2D(4, weight_attr=False, bias_attr=False), "x"),
    "batch_norm_3d": (nn.BatchNorm3D(4), "volume"),
    "batch_norm_old": (nn.BatchNorm(4, act="relu"), "x"),
    "layer_norm": (nn.LayerNorm([7, 6]), "x"),
    "layer_norm_plain": (nn.LayerNorm(6, weight_attr=False, bias_attr=False), "m"),
    "group_norm": (nn.GroupNorm(2, 4), "image"),
    "group_norm_last": (nn.GroupNorm(2, 4, data_format="NHWC"), "last"),
    "instance_norm": (nn.InstanceNorm2D(4), "image"),
    "instance_norm_plain": (nn.InstanceNorm1D(4, weight_attr=False, bias_attr=False), "line"),
    "local_response_norm": (nn.LocalResponseNorm(3, alpha=0.5), "fixed"),
    "prelu": (nn.PReLU(), "x"),
    "prelu_channels": (nn.PReLU(4), "x"),
    "prelu_last": (nn.PReLU(4, data_format="NHWC"), "last"),
}

_UNARY = """abs acos asin asinh atan atanh ceil cos cosh erf exp expm1 floor log log10 log1p log2 logit
reciprocal rsqrt sign sin sinh sqrt square tan tanh trunc neg"""
_ACTIVATIONS = """relu relu6 sigmoid silu swish gelu hardswish hardsigmoid hardtanh hardshrink softshrink
leaky_relu elu selu celu softplus softsign mish log_sigmoid tanhshrink thresholded_relu softmax log_softmax"""
_BINARY = """add subtract multiply divide maximum minimum fmax fmin remainder floor_divide equal
not_equal less_than less_equal greater_than greater_equal"""


def each(module, names, *arguments, **options):
    return [getattr(module, name)(*arguments, **options) for name in names.split()]


def assigned(x, index, value):
    x = x + 0
    if paddle.in_dynamic_mode():
        x[index] = value
        return x
    return paddle.static.setitem(x, index, value)


def resized(x, mode, **options):
    corners = [{"align_corners": True}] * (mode != "nearest") + [{"align_mode": 1}] * ("linear" in mode)
    return [F.interpolate(x, mode=mode, **options, **more) for more in [{}, *corners]]


FUNCTIONS = {
    "unary": lambda unit: [*each(paddle, _UNARY, unit), paddle.acosh(unit + 1), paddle.logit(unit, 0.2)],
    "rounding": lambda i: each(paddle, "round floor ceil trunc", i.astype("float32") / 2),
    "classes": lambda i: each(
        paddle, "isnan isinf isfinite", i.astype("float32") / (i % 2).astype("float32")
    ),
    "activations": lambda m: each(F, _ACTIVATIONS, m * 4),
    "activation_options": lambda m: [
        F.gelu(m, approximate=True),
        F.leaky_relu(m, 0.3),
        F.elu(m, 0.5),
        F.celu(m, 2.0),
        F.selu(m, 1.5, 0.5),
        F.hardsigmoid(m, 0.4, 0.3),
        F.hardtanh(m, -0.2, 0.7),
        F.softplus(m, 2, 1),
        F.thresholded_relu(m, 0.3),
        F.softmax(m, 0),
        F.log_softmax(m, 0),
        F.glu(m),
        paddle.stanh(m),
    ],
    "binary": lambda m, k, v: [*each(paddle, _BINARY, m, v), paddle.atan2(m, k), m.abs() ** k],
    "integers": lambda i, j: [
        *each(paddle, "add multiply remainder floor_divide maximum bitwise_and bitwise_or bitwise_xor", i, j),
        *[i // -j, i % -j, i * 3 + 1, 2 - i, ~i, i**2, i.abs(), i / j, paddle.clip(i, -2, 3)],
    ],
    "logic": lambda p, q: [*each(paddle, "logical_and logical_or logical_xor", p, q), paddle.logical_not(p)],
    "logic_of_numbers": lambda i, j: [paddle.logical_and(i, j - 1), paddle.logical_not(i)],
    "scalars": lambda m: [m * 2.5, 1 - m, m / 3, 2 / m, m**2, m**3, m.abs() ** 0.7, 2**m, m > 0.5],
    "scale": lambda m, d: [paddle.scale(m, 2.0, 3.0, bias_after_scale=False), d * 0.1 + 0.3],
    "promotion": lambda m, d: [m + d, d * m],
    "clip": lambda m: [paddle.clip(m, -0.5, 0.4), paddle.clip(m, min=0), paddle.clip(m, max=m.mean())],
    "cast": lambda m: [(m * 3).astype(t) for t in ("int32", "int64", "bool", "float16", "float64", "int8")],
    "where": lambda p, m, v: [paddle.where(p, m, v), paddle.masked_fill(m, p, -3.0)],
    "add_n": lambda m, k: [paddle.add_n([m, k, m]), paddle.lerp(m, k, 0.3)],
    "dropout": lambda m: [F.dropout(m, 0.3, training=False, mode=f"{how}") for how in DROPOUT_MODES],
    "reductions": lambda x: [
        *each(paddle, "sum mean max min prod amax amin logsumexp", x, axis=[1, -1], keepdim=True),
        *each(paddle, "sum mean max min logsumexp", x),
        *each(paddle, "sum mean max prod", x, axis=0),
    ],
    "variance": lambda x: [paddle.var(x, axis=1), paddle.std(x, axis=[0, 2], unbiased=False)],
    "counts": lambda p, small: [p.sum(1), small.sum(), small.sum(0, "float32"), p.any(1), p.all(0), p.any()],
    "norms": lambda x: [
        *[paddle.linalg.norm(x, p, axis=1) for p in (0, 1, 2, 3, float("inf"), -float("inf"))],
        paddle.linalg.norm(x),
        paddle.linalg.norm(x, "fro", axis=[2, 3], keepdim=True),
        F.normalize(x),
    ],
    "cosine": lambda m, k: F.cosine_similarity(m, k),
    "argmax": lambda x: [x.argmax(1), x.argmin(-1, keepdim=True), x.argmax(), x.argmax(2, dtype="int32")],
    "cumsum": lambda m, i: [m.cumsum(1), m.cumsum(), i.cumsum(0), m.cumprod(1)],
    "topk": lambda x: [*x.topk(3), *x.topk(2, axis=1, largest=False)],
    "sort": lambda m: [m.sort(), m.argsort(0), m.argsort(descending=True)],
    "matmul": lambda x, s, v: [
        x @ s,
        x @ v,
        paddle.matmul(x, x, transpose_y=True),
        paddle.matmul(s, x, True, True),
        paddle.matmul(v, s, transpose_x=True),
        paddle.dot(v, v),
        paddle.dot(s, s),
        paddle.mv(s, v),
        paddle.addmm(s, s, s, 0.5, 2.0),
    ],
    "bmm": lambda line: paddle.bmm(line, line.transpose([0, 2, 1])),
    "einsum": lambda x, y: paddle.einsum("bhid,bhjd->bhij", x, y),
    "reshape": lambda image: [
        image.reshape([0, 2, -1]),
        image.reshape([paddle.shape(image)[0], -1, paddle.shape(image)[3]]),
        image.reshape(paddle.shape(image).flip(0)),
        image.flatten(1, 2),
        image.flatten(),
        image.unsqueeze([-1, 2]),
        image[:, :1].squeeze(1),
        image.transpose([3, 0, -2, 1]),
    ],
    "squeeze": lambda s: [s.reshape([1, 6, 1, 6]).squeeze(axes) for axes in (None, [1, 2], -2)],
    "shape": lambda image: [paddle.shape(image), paddle.numel(image), image * paddle.shape(image)[2]],
    "slices": lambda image: [
        image[:, 1:3],
        image[0],
        image[..., -1],
        image[:, :, 1:-1, :100],
        image[:, ::2, 1::3],
        image[:, 3:0:-2, None, 1],
        image[:, :, : paddle.shape(image)[2] // 2],
        image[-1, 0, 0, 0],
        paddle.strided_slice(image, [1, 3], [-1, 1], [-5, 7], [-1, 3]),
    ],
    "backwards": lambda image: [image[:, ::2, ::-1], image[:, :, 4::-2]],
    "assignment": lambda x, v: [
        assigned(x, (slice(None), 1), 2.0),
        assigned(x, (Ellipsis, slice(1, 5, 2)), -1.0),
        assigned(x, (slice(None), slice(1, 3), 2), v),
    ],
    "join": lambda x, y: [paddle.concat([x, y], 1), paddle.concat([x, y]), paddle.stack([x, y], -1)],
    "split": lambda x: [*x.split(2, 1), *x.split([2, -1, 1], 2), *x.chunk(3, -1)],
    "unbind": lambda line: [*line.unbind(1), *paddle.unstack(line, 1)],
    "expand": lambda m, v: [
        v.expand([2, -1]),
        v.expand([paddle.shape(m)[0], 6]),
        v.expand_as(m),
        m.tile([2, 1, 2]),
        m.tile([2]),
        m.repeat_interleave(2, 1),
    ],
    "flip": lambda x: [x.flip([0, 2]), x.roll(2, 3), x.roll([1, -2], [0, 2]), x.roll(5)],
    "triangles": lambda m: [m.tril(), m.triu(1), m.tril(-1)],
    "gather": lambda x, picks, pairs: [
        paddle.gather(x, picks, 1),
        paddle.index_select(x, picks, -1),
        paddle.gather_nd(x, pairs),
        x[:, picks],
    ],
    "take_along_axis": lambda m, j: [paddle.take_along_axis(m, j, 1), paddle.index_sample(m, j)],
    "put_along_axis": lambda m, k: [
        paddle.put_along_axis(m, k.argsort(1), k, 1, how) for how in ("assign", "add", "mul")
    ],
    "scatter": lambda s, picks, pairs: [
        paddle.scatter(s, picks, s[:3] * 2),
        paddle.scatter(s, picks, s[:3] * 2, overwrite=False),
        paddle.scatter_nd_add(s, pairs, s[0, :5]),
    ],
    "one_hot": lambda j: F.one_hot(j, 5),
    "creation": lambda m: [
        paddle.full([paddle.shape(m)[0], 2], 1.5),
        paddle.zeros_like(m, "int32"),
        paddle.full_like(m, float("-inf")),
        paddle.arange(paddle.shape(m)[0]),
        paddle.arange(7, 1, -2, "int32"),
        paddle.arange(0.5, 2, 0.25, "float32"),
        paddle.linspace(0, 1, 6) + m,
        paddle.eye(3, 4),
        paddle.to_tensor([[1.5, 2, 3, 4, 5, 6]]) * m,
        paddle.to_tensor([2**40 + 1, 3]),
        paddle.to_tensor([True, False]),
        paddle.assign(m),
    ],
    "meshgrid": lambda v, m: paddle.meshgrid(v, m[:, 0]),
    "pad": lambda image: [F.pad(image, [1, 2, 0, 3], how, 1.5) for how in PAD_MODES],
    "pad_others": lambda last, line, volume: [
        F.pad(last, [1, 0, 2, 1], "reflect", data_format="NHWC"),
        F.pad(last, [0, 1, 1, 0, 2, 0, 0, 3], value=2.0),
        F.pad(line, [2, 1], "replicate", data_format="NCL"),
        F.pad(volume, [1, 0, 0, 1, 2, 1], data_format="NCDHW"),
    ],
    "shuffles": lambda fixed: [
        F.pixel_shuffle(fixed, 2),
        F.pixel_unshuffle(fixed, 2),
        F.channel_shuffle(fixed, 2),
        F.pixel_shuffle(fixed.transpose([0, 2, 3, 1]), 2, "NHWC"),
        F.pixel_unshuffle(fixed, 2, "NHWC"),
        F.channel_shuffle(fixed, 2, "NHWC"),
    ],
    "pool_indices": lambda x: F.max_pool2d(x, 3, 2, 1, return_mask=True),
    "deconv_size": lambda x, s: F.conv2d_transpose(
        x, s.reshape([4, 1, 3, 3]), stride=2, output_size=[16, 13]
    ),
    "rank_0": lambda v: [v.sum().sum(), F.softmax(v[0]), v[1].cumsum(0), v[2].flatten(), v[3].argmax()],
    "float_range": lambda m: paddle.arange(0, paddle.shape(m)[0], dtype="float32"),
    "grid_sample": lambda x, y: [
        F.grid_sample(x[:, :1], y[..., :2] * 0.77, mode, border, corners)
        for mode in ("bilinear", "nearest")
        for border in ("zeros", "border", "reflection")
        for corners in (False, True)
    ],
    "maxout": lambda x: [F.maxout(x, 2), F.maxout(x, 3, -1)],
    "diagonal": lambda x: [x.diagonal(1, 2, 3), x.diagonal(-2, 2, 1), x.diagonal()],
    "outer": lambda v, m: [paddle.outer(v, v), paddle.nan_to_num(m / m.floor())],
    "sequence_mask": lambda j: F.sequence_mask(j, 5),
    "unfold": lambda x: F.unfold(x, [3, 2], [2, 1], [1, 0, 2, 1], [1, 2]),
    "max_pool": lambda image: [
        F.max_pool2d(image, 2),
        F.max_pool2d(image, 3, 2, 1),
        F.max_pool2d(image, 3, 2, ceil_mode=True),
        F.max_pool2d(image, (3, 2), 2, "SAME"),
    ],
    "average_pool": lambda x: [
        F.avg_pool2d(x, 3, 2, padding, ceil_mode=ceil, exclusive=exclusive)
        for padding in (0, 1)
        for ceil in (False, True)
        for exclusive in (False, True)
    ],
    "pool_others": lambda last, line, volume: [
        F.max_pool2d(last, 2, data_format="NHWC"),
        F.avg_pool2d(last, 3, 2, "SAME", data_format="NHWC"),
        F.max_pool1d(line, 3, 2),
        F.avg_pool1d(line, 2, padding=1),
        F.max_pool3d(volume, 2),
        F.avg_pool3d(volume, 3, 1, 1),
    ],
    "adaptive_pool": lambda x, line, volume: [
        F.adaptive_avg_pool2d(x, (3, 4)),
        F.adaptive_avg_pool2d(x, (9, 2)),
        F.adaptive_avg_pool2d(x, 2, "NHWC"),
        F.adaptive_max_pool2d(x, (2, 3)),
        F.adaptive_avg_pool1d(line, 4),
        F.adaptive_max_pool1d(line, 1),
        F.adaptive_avg_pool3d(volume, 2),
    ],
    "nearest": lambda image: [
        *resized(image[:, :1], "nearest", scale_factor=2),
        *resized(image[:, :1], "nearest", size=[5, 13]),
        *resized(image[:, :1], "nearest", scale_factor=[1.5, 0.75]),
    ],
    "bilinear": lambda image: [
        *resized(image[:, :1], "bilinear", scale_factor=2),
        *resized(image[:, :1], "bilinear", size=[5, 1]),
        F.interpolate(image[:, :1, ::2, ::2], paddle.shape(image)[2:], mode="bilinear"),
    ],
    "nearly_whole": lambda v: [
        F.interpolate(paddle.arange(float(old)).reshape([1, 1, 1, -1]).astype("float32") + v[0], [1, new])
        for old, new in [(2, 82), (26, 22), (14, 46), (1, 41), (62, 14), (30, 22), (6, 74), (39, 33)]
    ],
    "single_pixel": lambda x: [y for how in ("nearest", "bilinear") for y in resized(x, how, size=[1, 2])],
    "interpolate_others": lambda x, line, volume: [
        *resized(x[:, :1], "bilinear", scale_factor=[1.7, 0.6]),
        *resized(x[:, :1], "bicubic", size=[9, 4]),
        *resized(x[:, :1], "bicubic", scale_factor=1.5),
        *resized(x[..., :1], "bilinear", size=[3, 9], data_format="NHWC"),
        *resized(line, "linear", size=[5], data_format="NCW"),
        *resized(volume[:, :1], "trilinear", size=[3, 6, 2], data_format="NCDHW"),
        *resized(volume[:, :1], "nearest", scale_factor=1.5, data_format="NCDHW"),
    ],
}
DROPOUT_MODES = "upscale_in_train", "downscale_in_infer"
PAD_MODES = "constant", "reflect", "replicate", "circular"


def branch(m):
    return paddle.static.nn.cond(m.sum() > 0, lambda: m + 1, lambda: m - 1)


def loop(m):
    return paddle.static.nn.while_loop(lambda a: a.abs().sum() < 99, lambda a: [a * 2], [m])


# Models that the importer must refuse.
REFUSED = {
    "branch": branch,
    "loop": loop,
    "unsupported": lambda s: [paddle.linalg.det(s), paddle.nonzero(s), paddle.lgamma(s)],
    "empty_window": lambda x: F.max_pool2d(x, 2, 2, 1, ceil_mode=True),
}
