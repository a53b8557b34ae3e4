"""The callback that `sb3_callback` makes. It is apart because importing it loads Stable-Baselines3."""

import logging
from collections.abc import Callable
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Image

from ..regions.colors import pattern_colors

_PICTURE_SIDE = 256  # Pictures are thinned to about this, because TensorBoard's PNG encoder is slow.
_log = logging.getLogger("fastregions")


class MapCallback(BaseCallback):
    """Records a map each `every` time steps. `last_stored` is the last step that the file already has."""

    def __init__(self, new_recorder: Callable[..., Any], every: int, last_stored: int) -> None:
        super().__init__()
        self._new_recorder = new_recorder
        self._every = every
        self._recorder: Any = None
        self._last_stored = last_stored
        self._offset = 0  # This is added to the model's count of steps, if that has started again.

    def _record(self) -> None:
        self._last_stored = self.model.num_timesteps + self._offset
        region_map = self._recorder.add(self.model, self._last_stored)
        self.logger.record("regions/count", region_map.n_regions)
        labels = region_map.labels
        if labels is not None:
            stride = max(1, min(labels.shape) // _PICTURE_SIDE)
            thinned = labels[::-stride, ::stride]  # A picture's first row is the top one.
            picture = pattern_colors(region_map.patterns).take(thinned, axis=0)
            self.logger.record("regions/map", Image(picture, "HWC"), exclude=("stdout", "log", "json", "csv"))
        self.logger.dump(self.model.num_timesteps)

    def _on_training_start(self) -> None:
        if self._recorder is None:
            self._recorder = self._new_recorder()
        else:  # `learn` was called again
            self._recorder.close()
            self._recorder = self._new_recorder(append=True, force=False)
        if self._last_stored and not self.model.num_timesteps:  # Don't replace the earlier maps.
            self._offset = self._last_stored
            _log.warning(
                "`learn` counts from 0 again, so its maps go on from step %s. "
                "Pass reset_num_timesteps=False to keep one count.",
                self._last_stored,
            )
        self._record()

    def _on_step(self) -> bool:
        if (self.model.num_timesteps + self._offset) // self._every > self._last_stored // self._every:
            self._record()
        return True

    def _on_training_end(self) -> None:
        self._record()  # The last update came after the last step.
        self._recorder.close()
