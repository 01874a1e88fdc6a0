





















@dataclasses.dataclass(frozen=True)
class Prior:
    draws: np.ndarray
    bounds: Bounds = Bounds(-1, 1)  # noqa: RUF009

    def centre(self):
        return np.clip(self.draws.mean(), *self.bounds)
