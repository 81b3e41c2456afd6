"""Objects that are saved as plain data: NumPy arrays and JSON in one npz file, never pickle."""

import json
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, SkipValidation

from touchline.storage import Place, fetched, replacing

Array = Annotated[NDArray[Any], SkipValidation]
INLINE_SIZE = 200  # a smaller array goes in the JSON, which is quicker than a member of its own


class Saved(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True, defer_build=True)

    def save(self, path: Place) -> None:
        arrays: list[Any] = []

        def plain(value: Any) -> Any:
            if not isinstance(value, np.ndarray):
                return value.item() if isinstance(value, np.generic) else str(value)
            if value.size <= INLINE_SIZE:
                return {"$values": [value.ravel().tolist(), value.dtype.str, value.shape]}
            arrays.append(value)
            return {"$array": f"arr_{len(arrays) - 1}"}

        outline = json.dumps(self.model_dump(), default=plain).encode()
        with replacing(path) as unfinished:
            np.savez(unfinished, *arrays, outline=np.frombuffer(outline, np.uint8))

    @classmethod
    def load(cls, path: Place) -> Self:
        with fetched(path) as copy, np.load(copy) as file:

            def restored(node: dict[str, Any]) -> Any:
                if inline := node.get("$values"):
                    return np.array(inline[0], inline[1]).reshape(inline[2])
                return file[node["$array"]] if isinstance(node.get("$array"), str) else node

            return cls.model_validate(json.loads(file["outline"].tobytes(), object_hook=restored))
