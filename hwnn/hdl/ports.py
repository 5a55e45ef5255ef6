"""The streams that every core shares."""

from amaranth.hdl import Shape, signed, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Member, Out

from hwnn.model import Learner, Model
from hwnn.options import Options

WEIGHT_PORT_BITS = 32


def reading_shape(model: Model, options: Options) -> Shape:
    return unsigned(model.input_bits) if options.bare else signed(model.reading_bits)


def answer_shape(model: Model) -> Shape:
    return unsigned((model.largest_answer or 1).bit_length())


def input_layout(model: Model, options: Options) -> Shape | data.Layout:
    """A whole row for the parallel core, and one reading for the serial core.

    `label` and `learn` count on a row's last beat.
    """
    reading = reading_shape(model, options)
    if options.arch == "parallel":
        return data.ArrayLayout(reading, model.n_inputs)
    if options.learn:
        return data.StructLayout({"reading": reading, "label": answer_shape(model), "learn": 1})
    return reading


def output_layout(model: Model, options: Options) -> data.StructLayout:
    """All that one row gives, from the lowest bits up."""
    score_bits = Learner(model).score_bits if options.learn else model.score_bits
    members: dict[str, Shape | data.Layout] = {
        "scores": data.ArrayLayout(signed(score_bits), model.n_outputs)
    }
    if not options.bare and model.largest_answer is not None:
        members["answer"] = answer_shape(model)
    if not options.bare and model.task == "anomaly":
        members["distance"] = unsigned(max(model.largest_distance, 1).bit_length())
    return data.StructLayout(members)


def streams(model: Model, options: Options) -> dict[str, Member]:
    """The ports of a core with a clock."""
    members = {
        "i": In(stream.Signature(input_layout(model, options))),
        "o": Out(stream.Signature(output_layout(model, options))),
    }
    if options.learn:
        members["weights"] = In(weight_port(model))
    return members


def weight_port(model: Model) -> wiring.Signature:
    """Access to a learning core's last layer, as its user sees it.

    Hold a request until `ready` is high, for one cycle, in which `read_data` has the weight as it
    was. The `index` past a neuron's last weight is its bias. What is written saturates.
    """
    last = model.layers[-1]
    return wiring.Signature(
        {
            "valid": Out(1),
            "ready": In(1),
            "write": Out(1),
            "neuron": Out(range(max(last.neurons, 2))),
            "index": Out(range(last.inputs + 1)),
            "write_data": Out(signed(WEIGHT_PORT_BITS)),
            "read_data": In(signed(WEIGHT_PORT_BITS)),
        }
    )
