"""What `fastlr train` and `fastlr predict` do to a table, as a script on pandas and scikit-learn.

python benchmarks/pandas_script.py train|predict TABLE MODEL [ENGINE]
"""

import sys
from typing import Any

import joblib
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression

ENGINES = ("c", "pyarrow")  # of `read_csv`; which is quicker depends on the table


def read(path: str, engine: Any, kinds: Any = None) -> tuple[Any, Any, Any]:
    """X, y, and the text columns' categories. Their codes are much quicker than OneHotEncoder or get_dummies."""
    table = pd.read_csv(path, engine=engine) if path.endswith(".csv") else pd.read_parquet(path)
    y, texts = table.pop("y"), table.select_dtypes(exclude="number")
    X = table.drop(columns=texts.columns).to_numpy()
    if texts.empty:
        return X, y, None
    texts = texts.astype(kinds or "category")
    ones, rows = np.ones(len(y)), np.arange(len(y) + 1)
    blocks = [
        sp.csr_matrix((ones, column.cat.codes, rows), (len(y), len(column.cat.categories)))
        for _, column in texts.items()
    ]
    return sp.hstack([sp.csr_matrix(X), *blocks], "csr"), y, texts.dtypes.to_dict()


def main(command: str, table: str, model_path: str, engine: str = "c") -> None:
    if command == "train":
        X, y, kinds = read(table, engine)
        joblib.dump((LogisticRegression().fit(X, y), kinds), model_path)
    else:
        model, kinds = joblib.load(model_path)
        pd.DataFrame(model.predict_proba(read(table, engine, kinds)[0])).to_csv(sys.stdout, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
