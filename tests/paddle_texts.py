"""Small Paddle models, as JSON."""


def _value(number, shape):
    return [{"%": number, "TT": {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, list(shape), "NCHW", [], 0]}}]


def _attributes(**given):
    return [{"AT": {"#": kind, "D": value}, "N": name} for name, (kind, value) in given.items()]


def sines(shape=(3,), count=1, name="x"):
    """The document of a model that takes the sine of its input `count` times."""
    data = _attributes(
        name=("0.a_str", name), shape=("1.a_intarray", list(shape)), dtype=("1.a_dtype", "float32")
    )
    fetch = _attributes(name=("0.a_str", "y"), col=("0.a_i32", 0))
    steps = [("1.data", data), *[("1.sin", [])] * count, ("1.fetch", fetch)]
    ops = [
        {"#": op, "A": attributes, "I": [{"%": at}] if at else [], "O": _value(at + 1, shape)}
        for at, (op, attributes) in enumerate(steps)
    ]
    return {"base_code": {"magic": "pir", "version": 4}, "program": {"regions": [{"blocks": [{"ops": ops}]}]}}
