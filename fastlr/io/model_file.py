"""The model file: a zip archive of one JSON document and NumPy arrays. See docs/model-file.md."""

import json
import os
import zipfile
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from fastlr import __version__
from fastlr.io.stored_values import UnstorableError, pack, unpack
from fastlr.io.streams import FilePath
from fastlr.model import LinearModel

FORMAT, VERSION = "fastlr-model", 2
_DOCUMENT = "model.json"


class StoredModel(NamedTuple):
    """An estimator as plain values, which needs no scikit-learn."""

    estimator: str  # the public name of its class
    parameters: dict[str, Any]
    attributes: dict[str, Any]

    def linear_model(self) -> LinearModel:
        fitted = self.attributes
        classes, coef, intercept = (np.asarray(fitted[name]) for name in ("classes_", "coef_", "intercept_"))
        threshold = self.parameters.get("threshold", 0.5)
        return LinearModel(classes, coef, intercept, fitted.get("_one_vs_rest_", False), threshold)


def write_model(model: StoredModel, file: BinaryIO) -> None:
    arrays: dict[str, np.ndarray] = {}

    def pack_parameter(value: Any) -> Any:
        try:
            return pack(value, arrays)
        except UnstorableError:
            # A splitter or scorer plays no part in prediction, and this text fails a refit.
            return f"<not saved: {type(value).__name__}>"

    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "estimator": model.estimator,
        "parameters": {name: pack_parameter(value) for name, value in model.parameters.items()},
        "attributes": {name: pack(value, arrays) for name, value in model.attributes.items()},
    }
    with zipfile.ZipFile(file, "w") as archive:
        text = json.dumps(document, allow_nan=False)
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text, zipfile.ZIP_DEFLATED, compresslevel=1)
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


class _RefusalError(ValueError):
    """A whole file that is not for us."""


def read_model(path: FilePath) -> StoredModel:
    name = os.fspath(path)
    with open(path, "rb") as file:
        if not b"PK".startswith(file.read(2)):
            raise ValueError(f"{name} is not a fastlr model file.")
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_archive(archive)
        except _RefusalError as refusal:
            raise ValueError(f"{name} {refusal}.") from None
        except Exception as error:  # zip, JSON and NumPy each report damage in several ways
            raise ValueError(f"{name} is damaged or cut short ({type(error).__name__}: {error}).") from None


def _read_archive(archive: zipfile.ZipFile) -> StoredModel:
    document = json.loads(archive.read(_DOCUMENT)) if _DOCUMENT in archive.namelist() else None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise _RefusalError("is not a fastlr model file")
    if document["version"] > VERSION:
        raise _RefusalError(
            f"has format version {document['version']}, from a newer fastlr ({document.get('written_by')}); "
            f"this one ({__version__}) reads up to version {VERSION}, so upgrade it"
        )

    def read_array(name: str) -> np.ndarray:
        with archive.open(name) as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1):  # reaching the end is also what verifies the checksum
                raise ValueError(f"{name} is longer than its array")
            return array

    parameters, attributes = (
        {name: unpack(value, read_array) for name, value in document[part].items()}
        for part in ("parameters", "attributes")
    )
    stored = StoredModel(str(document["estimator"]), parameters, attributes)
    classes, coef, intercept, *_ = stored.linear_model()
    n_scores = 1 if len(classes) == 2 else len(classes)
    if coef.shape != (n_scores, attributes["n_features_in_"]) or intercept.shape != (n_scores,):
        raise ValueError("the coefficients do not match the classes and columns")
    return stored
