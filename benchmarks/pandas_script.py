"""What `fastlr train` and `fastlr predict` do to a table, as a script on pandas and scikit-learn.

python benchmarks/pandas_script.py train|predict TABLE MODEL [ENGINE]
"""

import sys
from typing import Any

import joblib
import pandas as pd
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

ENGINES = ("c", "pyarrow")  # of `read_csv`; which is quicker depends on the table


def read(path: str, engine: Any, encoder: Any = None) -> tuple[Any, Any, Any]:
    """X, y, and the encoder of the text columns."""
    table = pd.read_csv(path, engine=engine) if path.endswith(".csv") else pd.read_parquet(path)
    y, texts = table.pop("y"), table.select_dtypes(exclude="number")
    X = table.drop(columns=texts.columns).to_numpy()
    if not texts.empty:
        encoder = encoder or OneHotEncoder(handle_unknown="ignore").fit(texts)
        X = sp.hstack([X, encoder.transform(texts)], "csr")
    return X, y, encoder


def main(command: str, table: str, model_path: str, engine: str = "c") -> None:
    if command == "train":
        X, y, encoder = read(table, engine)
        joblib.dump((LogisticRegression().fit(X, y), encoder), model_path)
    else:
        model, encoder = joblib.load(model_path)
        pd.DataFrame(model.predict_proba(read(table, engine, encoder)[0])).to_csv(sys.stdout, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
