"""Where norms and PReLUs lie in a chain of dense layers."""

import re
from collections.abc import Sequence

from .chains import Chain, role
from .named_layers import Between, Layer, stem_and_index
from .parts import Activate, Parts
from .saved import Weights

Slots = dict[int, list[Between]]  # slot k follows layer k, counted from 1; slot 0 is on the input


def chain_parts(weights: Weights, chain: Chain, activate_last: bool = False) -> list[Parts]:
    """For the input and then each layer: its parts. Any that fit nowhere are left untaken."""
    slots = _numbered_with(weights, chain)
    for group in _named_beside(weights, chain):
        for slot, member in _by_width(group, chain):
            slots.setdefault(slot, []).append(member)
    layers = [[weights.part(each) for each in slots.get(0, [])]]
    for slot, layer in enumerate(chain, 1):
        following = chain[slot] if slot < len(chain) else None
        between = [
            (_comes_first(weights, each, layer, following), weights.part(each))
            for each in slots.get(slot, [])
        ]
        learned = [part for _, part in between if isinstance(part, Activate)]
        before, after = (
            [part for first, part in between if first == wanted and not isinstance(part, Activate)]
            for wanted in (True, False)
        )
        activation = learned or [Activate()] * bool(following or activate_last)
        layers.append([weights.dense(layer.name), *before, *activation, *after])
        if following and _room_between(layer, following) > 1 + len(before + after):
            weights.doubts["layer without weights"] = (
                f"What lies between '{layer.name}' and '{following.name}' besides the activation changes "
                "nothing, as Dropout doesn't. It may be a norm without weights: confirm with --check FILE."
            )
    return layers


def _room_between(layer: Layer, following: Layer) -> int:
    """How many modules a Sequential has between them."""
    (stem, first), (other, second) = stem_and_index(layer), stem_and_index(following)
    return second - first - 1 if stem == other and re.search(r"(^|\.)\d+$", layer.name) else 0


def _numbered_with(weights: Weights, chain: Chain) -> Slots:
    """Those in the same Sequential as some of its layers."""
    places, slots = [stem_and_index(layer) for layer in chain], Slots()
    for layer in sorted(weights.between.values(), key=stem_and_index):
        stem, index = stem_and_index(layer)
        if own := [slot for slot, place in enumerate(places) if place[0] == stem]:
            slot = own[0] + sum(places[each][1] <= index for each in own)
            later = [other for other in weights.numbered(stem) if stem_and_index(other)[1] < index]
            if not later or later[-1].name == chain[slot - 1].name:  # or it follows another chain's layer
                slots.setdefault(slot, []).append(layer)
    return slots


def _parent(layer: Layer | Between) -> str:
    return stem_and_index(layer)[0].rpartition(".")[0]


def _named_beside(weights: Weights, chain: Chain) -> list[list[Between]]:
    """Series such as `bn1`, `bn2` in the same module as some of its layers."""
    dense_stems = {stem_and_index(layer)[0] for layer in weights.layers.values()}
    scopes = {(layer.container, _parent(layer)) for layer in chain}
    roles = {None, *(role(layer.name) for layer in chain)}
    groups: dict[str, list[Between]] = {}
    for layer in sorted(weights.between.values(), key=stem_and_index):
        stem = stem_and_index(layer)[0]
        if stem not in dense_stems and (layer.container, _parent(layer)) in scopes and role(stem) in roles:
            groups.setdefault(stem, []).append(layer)
    return list(groups.values())


def _by_width(group: list[Between], chain: Chain) -> list[tuple[int, Between]]:
    """The one way in which they fit in order; failing that, by having the numbers of their layers."""
    widths = [layer.weight.shape[1] for layer in chain]
    hidden = range(1, len(chain))
    for slots in (hidden, range(len(chain))):
        earliest, latest = _first_fit(group, widths, slots), _first_fit(group[::-1], widths, slots[::-1])
        if earliest and earliest == latest[::-1]:
            return list(zip(earliest, group))
    numbers = [stem_and_index(layer)[1] for layer in chain[:-1]]
    if all(numbers.count(stem_and_index(layer)[1]) == 1 for layer in group):
        found = [(numbers.index(stem_and_index(layer)[1]) + 1, layer) for layer in group]
        return found if all(layer.width in (1, widths[slot]) for slot, layer in found) else []
    return []


def _first_fit(group: list[Between], widths: list[int], slots: Sequence[int]) -> list[int]:
    left = iter(slots)
    found = [next((slot for slot in left if layer.width in (1, widths[slot])), -1) for layer in group]
    return [] if -1 in found else found


def _comes_first(weights: Weights, norm: Between, layer: Layer, following: Layer | None) -> bool:
    """Whether it is before the activation. In a Sequential, the numbers mostly show that."""
    stem, index = stem_and_index(norm)
    if (stem, index - 1) == stem_and_index(layer):
        return True
    if following and (stem, index + 1) == stem_and_index(following):
        return False
    if weights.options.norm_settings.before is None and not isinstance(weights.part(norm), Activate):
        weights.doubts["norm order"] = (
            "Each norm comes before its layer's activation. If it comes after, give --norm after."
        )
    return weights.options.norm_settings.before is not False
