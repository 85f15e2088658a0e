"""Ports, emulated in PyTorch: a precision, and perhaps one planted bug."""

from contextlib import ExitStack, contextmanager
from itertools import count

import torch

from tensortui.core.names import Namer


def _in_blocks(values, levels):
    """As ggml's q8_0 and q4_0: one scale for every 32 values."""
    if values.numel() % 32:
        return values
    blocks = values.reshape(-1, 32)
    step = blocks.abs().amax(1, keepdim=True).clamp(min=1e-30) / levels
    return ((blocks / step).round() * step).reshape(values.shape)


def _floats(dtype):
    return lambda values: values.clamp(min=torch.finfo(dtype).min).to(dtype).float()


def _same(values):
    return values


def _jitter(values):
    """Another order of summation."""
    return values * (1 + 2e-7 * torch.randn_like(values))


def _q8(values):
    return _in_blocks(values, 127)


# What happens to matrices, to other parameters, to a product's input and to every result.
PRECISIONS = {
    "f32": (_same, _same, _same, _jitter),
    "f16": (_floats(torch.float16),) * 4,
    "bf16": (_floats(torch.bfloat16),) * 4,
    "q8": (_q8, _same, _q8, _jitter),
    "q4": (lambda values: _in_blocks(values, 7.5), _same, _q8, _jitter),
}


def _weight(module):
    return dict(module.named_parameters(recurse=False)).get("weight")


def _is_product(module):
    weight = _weight(module)
    return weight is not None and weight.ndim > 1 and not isinstance(module, torch.nn.Embedding)


def _is_norm(module):
    return "Norm" in type(module).__name__


@contextmanager
def _changed(parameter, change):
    original = parameter.data
    parameter.data = change(original)
    yield
    parameter.data = original


@contextmanager
def _attribute(module, name, value):
    original = getattr(module, name)
    setattr(module, name, value)
    yield
    setattr(module, name, original)


def _on_output(module, change):
    def hook(_, inputs, output):
        return change(output) if torch.is_tensor(output) and output.is_floating_point() else None

    return module.register_forward_hook(hook)


def emulated(model, precision):
    matrix, vector, operand, result = PRECISIONS[precision]
    stack = ExitStack()
    for parameter in model.parameters():
        stack.enter_context(_changed(parameter, matrix if parameter.ndim in (2, 4) else vector))
    for module in model.modules():
        if _is_product(module):
            stack.enter_context(module.register_forward_pre_hook(lambda _, x: operand(x[0])))
        stack.enter_context(_on_output(module, result))
    return stack


def _stale_tail(values):
    return torch.cat([values[..., :-1], torch.zeros_like(values[..., -1:])], -1)


def _one_element(values):
    values = values.contiguous().clone()
    values.view(-1)[values.numel() // 3] += values.std()
    return values


def _noisy(level):
    return lambda values: values + level * values.std() * torch.randn_like(values)


def _epsilon(module):
    return _attribute(module, "eps" if hasattr(module, "eps") else "variance_epsilon", 1e-3)


def _last_term_dropped(module):
    return module.register_forward_pre_hook(lambda _, x: _stale_tail(x[0]))


def _has_bias(module):
    return _is_product(module) and getattr(module, "bias", None) is not None


def _square(module):
    return _is_product(module) and _weight(module).shape[-1] == _weight(module).shape[-2] > 1


# For each bug: the modules that can have it, how far into them it is planted, and how.
BUGS = {
    "weight times 1.25": (_is_product, 0.3, lambda m: _changed(m.weight, lambda w: w * 1.25)),
    "transposed weight": (_square, 0.6, lambda m: _changed(m.weight, lambda w: w.mT)),
    "dropped bias": (_has_bias, 0.2, lambda m: _changed(m.bias, torch.zeros_like)),
    "wrong epsilon": (_is_norm, 0.0, _epsilon),
    "norm weight plus 1": (_is_norm, 0.5, lambda m: _changed(m.weight, lambda w: w + 1)),
    "stale last column": (_is_product, 0.1, lambda m: _on_output(m, _stale_tail)),
    "one wrong element": (_is_product, 0.4, lambda m: _on_output(m, _one_element)),
    "last term dropped": (_is_product, 0.0, _last_term_dropped),
    "one sloppy kernel": (_is_product, 0.7, lambda m: _on_output(m, _noisy(0.01))),
    "noisy last product": (_is_product, 1.0, lambda m: _on_output(m, _noisy(0.1))),
}


def _from_call(first, change):
    calls = count()
    return lambda values: change(values) if next(calls) >= first else values


def _drop_cached_value(module, args, kwargs):
    cache = next(value for value in (*args, *kwargs.values()) if hasattr(value, "layers"))
    if cache.get_seq_length(module.layer_idx) == 10:
        cache.layers[module.layer_idx].values[:, :, 5] = 0


def _is_attention(module):
    return type(module).__name__.endswith("Attention")


DECODING_BUGS = {
    "a value lost from the cache": (
        _is_attention,
        0.5,
        lambda m: m.register_forward_pre_hook(_drop_cached_value, with_kwargs=True),
    ),
    "a sloppy decode kernel": (
        _is_product,
        0.3,
        lambda m: _on_output(m, _from_call(3, _noisy(0.01))),
    ),
    "a broken decode kernel": (
        _is_product,
        0.6,
        lambda m: _on_output(m, _from_call(4, _noisy(0.1))),
    ),
}


def planted(model, bug):
    """None if the model has no module for this bug."""
    fits, depth, plant = (BUGS | DECODING_BUGS)[bug]
    modules = [module for module in model.modules() if fits(module)]
    return plant(modules[round(depth * (len(modules) - 1))]) if modules else None


def creeping(model):
    """An instability: each product adds a little more noise than the one before."""
    products = [module for module in model.modules() if _is_product(module)]
    stack = ExitStack()
    for at, module in enumerate(products):
        stack.enter_context(_on_output(module, _noisy(1e-7 * 5e6 ** (at / len(products)))))
    return stack


def run(model, inputs, every_call=False):
    """Every module's first result, in the order of execution."""
    tensors, namer = {}, Namer()

    def keep(name):
        def hook(_, inputs, output):
            output = output[0] if isinstance(output, tuple) else output
            if torch.is_tensor(output) and (every_call or name not in tensors):
                tensors[namer.unique(name)] = output.numpy().copy()

        return hook

    torch.manual_seed(0)
    with ExitStack() as stack, torch.no_grad():
        for name, module in model.named_modules():
            if not isinstance(module, torch.nn.Dropout | torch.nn.Identity):
                stack.enter_context(module.register_forward_hook(keep(name)))
        model(**inputs)
    return tensors
