"""The callback that `sb3_callback` makes."""

import logging
from collections.abc import Callable
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Image

from ..regions.colors import pattern_colors

_PICTURE_SIDE = 256  # at least; TensorBoard's PNG encoder is the cost
_log = logging.getLogger("fastregions")


class MapCallback(BaseCallback):
    def __init__(self, new_recorder: Callable[..., Any], every: int, last_stored: int) -> None:
        super().__init__()
        self._new_recorder, self._every = new_recorder, every
        self._recorder: Any = None
        self._last, self._offset = last_stored, 0

    def _record(self) -> None:
        self._last = self.model.num_timesteps + self._offset
        region_map = self._recorder.add(self.model, self._last)
        self.logger.record("regions/count", region_map.n_regions)
        if (labels := region_map.labels) is not None:
            stride = max(1, min(labels.shape) // _PICTURE_SIDE)
            picture = pattern_colors(region_map.patterns).take(labels[::-stride, ::stride], axis=0)
            self.logger.record("regions/map", Image(picture, "HWC"), exclude=("stdout", "log", "json", "csv"))
        self.logger.dump(self.model.num_timesteps)

    def _on_training_start(self) -> None:
        if self._recorder is None:
            self._recorder = self._new_recorder()
        else:  # `learn` was called again
            self._recorder.close()
            self._recorder = self._new_recorder(append=True, force=False)
        if self._last and not self.model.num_timesteps:  # the earlier maps would be replaced
            self._offset = self._last
            _log.warning(
                "`learn` counts from 0 again, so its maps go on from step %s. "
                "Pass reset_num_timesteps=False to keep one count.",
                self._last,
            )
        self._record()

    def _on_step(self) -> bool:
        if (self.model.num_timesteps + self._offset) // self._every > self._last // self._every:
            self._record()
        return True

    def _on_training_end(self) -> None:
        self._record()  # the last update came after the last step
        self._recorder.close()
