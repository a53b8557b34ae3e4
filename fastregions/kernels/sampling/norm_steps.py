"""A step's norm, applied to pixels or to Taylor models.

`norms` is the table `SteppedNetwork.norms`. If that is None, the rest of this file is never compiled.
"""

import math
from typing import Any

import numpy as np

from ...policy import norms as kinds
from ...support.arrays import Array
from ..jit import helper, subroutine
from ..simd import VECTOR, Vector, larger, largest, load, multiply_add, splat, store, total, where_above
from . import curve_fits as fits
from . import taylor_models as models
from .curve_fits import NODES
from .stepped_network import Record, block_starts, needs_block
from .taylor_models import CENTRE, Model, formula, load_model, store_model

NORM_CODES = (None, kinds.RMS_NORM, kinds.LAYER_NORM, kinds.UNIT_LENGTH, kinds.SOFTMAX)
RMS_NORM, LAYER_NORM, UNIT_LENGTH, SOFTMAX = range(1, 5)
# The rows of the table. IS_UNIT is 1, or 0 for a slot that is only padding, and may hold anything.
IS_UNIT, GAIN, SHIFT = range(3)
# Exponentials stop falling at 1e-304. A softmax's model and a pixel's pass reach that at different points.
_SOFTMAX_FLOOR = 1e-300


@formula(VECTOR, VECTOR)
def _exp(m: Any, z: Vector) -> Vector:
    return m.exp(z)


@helper
def _block(norms: Array, row: int, slot: int) -> Vector:
    return load(norms, row * norms.shape[1] + slot)


@helper
def _or_padding(norms: Array, slot: int, block: Vector, padding: float) -> Vector:
    """The block that starts at `slot`, with `padding` in the slots that hold no unit."""
    return where_above(_block(norms, IS_UNIT, slot), splat(0.0), block, splat(padding))


@helper
def _greatest_unit(norms: Array, step: Record, values: Array, start: int) -> float:
    greatest = splat(-math.inf)
    for slot in block_starts(step):
        greatest = larger(greatest, _or_padding(norms, slot, load(values, start + slot), -math.inf))
    return float(largest(greatest))


@helper
def _origin(norms: Array, step: Record, values: Array, start: int) -> float:
    """What a norm first subtracts from the row that begins at `start`."""
    if step.norm == SOFTMAX:
        return _greatest_unit(norms, step, values, start)
    summed = splat(0.0)
    if step.norm == LAYER_NORM:
        for slot in block_starts(step):
            summed = summed + _or_padding(norms, slot, load(values, start + slot), 0.0)
    return float(total(summed) / step.width)


@helper
def _divisor(step: Record, summed: float) -> float:
    """What a norm divides by, given the sum of its units' squares, or for softmax of their exponentials."""
    if step.norm == SOFTMAX:
        return summed
    if step.norm == UNIT_LENGTH:
        return float(np.maximum(math.sqrt(summed), step.epsilon))
    return math.sqrt(summed / step.width + step.epsilon)


@subroutine
def normalize_pixels(
    norms: Array | None, step: Record, summed_step: Record, values: Array, open_bits: Array
) -> None:
    """Normalise `step` in each row. The divisor comes from `summed_step`, which is itself or its twin."""
    if norms is None:
        return
    for row in range(len(values)):
        start = row * values.shape[1]
        origin = splat(_origin(norms, step, values, start))
        summed = splat(0.0)
        for slot in block_starts(summed_step):
            value = load(values, start + slot) - origin
            value = _or_padding(norms, slot, _exp(value) if step.norm == SOFTMAX else value, 0.0)
            summed = summed + value if step.norm == SOFTMAX else multiply_add(value, value, summed)
            store(values, start + slot, value)
        divisor = _divisor(step, total(summed))
        scale = splat(1.0 if divisor == 0 else 1.0 / divisor)
        for slot in block_starts(step):
            if needs_block(step, slot, open_bits):
                gain, shift = _block(norms, GAIN, slot), _block(norms, SHIFT, slot)
                store(values, start + slot, multiply_add(gain, load(values, start + slot) * scale, shift))


@helper
def _exponential(model: Model, slack: Vector) -> Model:
    centre, reach = model[CENTRE], models.reach(model)
    probes = (
        _exp(centre + splat(NODES[0]) * reach),
        _exp(centre + splat(NODES[1]) * reach),
        _exp(centre + splat(NODES[2]) * reach),
        _exp(centre + splat(NODES[3]) * reach),
    )
    overflow = where_above(centre + reach, splat(700.0), splat(math.inf), splat(_SOFTMAX_FLOOR))
    result = fits.through_probes(model, probes, probes[3], splat(0.0))
    result = fits.or_between(result, probes[0], probes[3], splat(1.0))
    return models.widened(fits.with_rounding(result, model, slack), overflow)


@helper
def _inverse_divisor(step: Record, summed: Model, slack: Vector) -> Model:
    """The model of 1 / `_divisor`. That is a power of its sum, unless a unit length's epsilon applies."""
    centre, reach = largest(summed[CENTRE]), largest(models.reach(summed))
    least = max(centre - reach, 0.0)  # No square or exponential is negative.
    probes = (
        splat(1.0 / _divisor(step, least)),
        splat(1.0 / _divisor(step, centre + NODES[1] * reach)),
        splat(1.0 / _divisor(step, centre + NODES[2] * reach)),
        splat(1.0 / _divisor(step, centre + NODES[3] * reach)),
    )
    # The fourth derivative of c / xᵖ is p (p + 1) (p + 2) (p + 3) times itself over x⁴.
    factor = 24.0 if step.norm == SOFTMAX else 105 / 16
    x = least if step.norm in (SOFTMAX, UNIT_LENGTH) else least + step.width * step.epsilon
    is_power = centre > reach and (step.norm != UNIT_LENGTH or math.sqrt(least) > step.epsilon)
    fourth = probes[0] * splat(factor / x / x / x / x if is_power else math.inf)
    result = fits.through_probes(summed, probes, fourth, splat(0.0))
    result = fits.or_between(result, probes[0], probes[3], splat(1.0))
    return fits.with_rounding(result, summed, slack)


@subroutine
def normalize_models(
    norms: Array | None, step: Record, summed_step: Record, values: Array, open_bits: Array, slack: Vector
) -> None:
    """As `normalize_pixels`. A softmax is the same from any origin, so the greatest centre serves."""
    if norms is None:
        return
    origin = summed = models.constant(splat(0.0))
    if step.norm == SOFTMAX:
        origin = models.constant(splat(-_greatest_unit(norms, step, values, 0)))
    elif step.norm == LAYER_NORM:
        for slot in block_starts(step):
            origin = models.add(origin, models.masked(load_model(values, slot), _block(norms, IS_UNIT, slot)))
        origin = models.scaled(models.sum_of_lanes(origin), splat(-1.0 / step.width))

    for slot in block_starts(summed_step):
        model = models.with_slack(models.add(load_model(values, slot), origin), slack)
        if step.norm == SOFTMAX:
            model = summand = _exponential(model, slack)
        else:
            summand = models.multiply(model, model)
        summed = models.add(summed, models.masked(summand, _block(norms, IS_UNIT, slot)))
        store_model(values, slot, model)

    factor = _inverse_divisor(step, models.with_slack(models.sum_of_lanes(summed), slack), slack)
    for slot in block_starts(step):
        if needs_block(step, slot, open_bits):
            model = models.multiply(load_model(values, slot), factor)
            model = models.shifted(
                models.scaled(model, _block(norms, GAIN, slot)), _block(norms, SHIFT, slot)
            )
            store_model(values, slot, models.with_slack(model, slack))
