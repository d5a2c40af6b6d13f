"""Text in a Pipeline: which package of Python's own library is a docstring from? Writes text.png."""

import ast
import sysconfig
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import fastlr

texts, packages = [], []
for package in ("asyncio", "email", "logging"):
    for path in sorted(Path(sysconfig.get_path("stdlib"), package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            is_definition = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
            if is_definition and (text := ast.get_docstring(node)) and text not in texts:
                texts.append(text)
                packages.append(package)
train, test, y_train, y_test = train_test_split(texts, packages, stratify=packages, random_state=0)

# Cross-validation on the training texts chooses C; the test texts say how good the choice is.
words, classifier = TfidfVectorizer(stop_words="english"), fastlr.LogisticRegressionCV(np.logspace(-1, 4, 11))
pipeline = make_pipeline(words, classifier).fit(train, y_train)
report = fastlr.evaluate(pipeline, test, y_test)
print(f"Cross-validation chose C = {classifier.C_:.3g}.\n\n{report}\n")

names = words.get_feature_names_out()
top_words = {
    package: names[np.argsort(-coef)[:8]].tolist()
    for package, coef in zip(classifier.classes_, classifier.coef_, strict=True)
}
for package, top in top_words.items():
    print(f"{package:8} {', '.join(top)}")

# With an L1 penalty, words enter the model one by one as C grows.
path = fastlr.regularization_path(words.transform(train), y_train, np.logspace(-1, 1.5, 20), l1_ratio=1)

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(15, 4.5), layout="constrained")
fastlr.plot.cv_curve(pipeline, ax=left).set(title="Choosing C")
fastlr.plot.confusion_matrix(pipeline, test, y_test, ax=middle).set(title="Test texts")
fastlr.plot.regularization_path(path, feature_names=names, ax=right).set(title="The L1 path")
figure.savefig("text.png")
