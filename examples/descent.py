"""Batch, mini-batch and per-sample descent, then softmax beside one-vs-rest. Writes descent.png."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits, load_iris

import fastlr

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(15, 4.5), layout="constrained")

# All three have the same learning rate, but smaller batches take more steps in each pass over the rows.
X, y = load_digits(return_X_y=True)
X = X / 16
descents = {
    name: fastlr.SGDLogisticRegression(batch_size=size, learning_rate=0.05, max_iter=40, tol=None).fit(X, y)
    for name, size in {"batch": None, "mini-batch of 32": 32, "per-sample": 1}.items()
}
optimum = fastlr.LogisticRegression().fit(X, y).history_[-1].objective
for name, model in descents.items():
    print(f"{name:17} ends at {model.history_[-1].objective / optimum:.2f} times the optimum")
fastlr.plot.convergence(descents, ax=left)
left.axhline(optimum, color="black", linestyle=":")
left.set(title="Descent on handwritten digits (dotted: the optimum)", xlabel="epoch")

# No line parts versicolor from both other species, so one-vs-rest does worse on it than softmax.
iris = load_iris()
petals, species = iris.data[:, 2:], iris.target_names[iris.target]
log_losses = {}
for name, multi_class, ax in [("softmax", "multinomial", middle), ("one-vs-rest", "ovr", right)]:
    model = fastlr.LogisticRegression(C=10, multi_class=multi_class).fit(petals, species)
    log_losses[name] = fastlr.evaluate(model, petals, species).log_loss
    print(f"{name:17} has a log loss of {log_losses[name]:.3f}")
    fastlr.plot.decision_boundary(model, petals, species, ax=ax)
    ax.set(title=f"Iris, {name}", xlabel="petal length (cm)", ylabel="petal width (cm)")

figure.savefig("descent.png")
