"""Fisher's irises, from one feature and two classes to softmax. Writes iris.png."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris

import fastlr

iris = load_iris()
petals, species = iris.data[:, 2:], iris.target_names[iris.target]  # length and width, in cm
is_virginica = np.where(species == "virginica", "virginica", "other")
figure, (left, middle, right) = plt.subplots(1, 3, figsize=(15, 4.5), layout="constrained")

# One feature: the boundary is where the log-odds cross zero.
width = petals[:, 1:]
by_width = fastlr.LogisticRegression().fit(width, is_virginica)
boundary = -by_width.intercept_[0] / by_width.coef_[0, 0]
print(f"A petal wider than {boundary:.2f} cm is probably virginica.")
fastlr.plot.probability_curve(by_width, width, is_virginica, ax=left)
left.set(title="Virginica from petal width", xlabel="petal width (cm)")

# Two features: the boundary is a line, and equal probabilities lie on lines beside it.
by_petal = fastlr.LogisticRegression().fit(petals, is_virginica)
fastlr.plot.decision_boundary(by_petal, petals, is_virginica, ax=middle)
middle.set(title="From length and width", xlabel="petal length (cm)", ylabel="petal width (cm)")

# Three classes: softmax.
softmax = fastlr.LogisticRegression(C=10).fit(petals, species)
probabilities = softmax.predict_proba([[5, 2]])[0]
print(f"A 5 cm by 2 cm petal is {softmax.predict([[5, 2]])[0]} with probability {probabilities.max():.4f}.\n")
print(fastlr.evaluate(softmax, petals, species))
fastlr.plot.decision_boundary(softmax, petals, species, ax=right)
right.set(title="Softmax, C=10", xlabel="petal length (cm)", ylabel="petal width (cm)")

figure.savefig("iris.png")
