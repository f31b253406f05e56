import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from wildhash.model.heads import head_logits
from wildhash_training import losses
from wildhash_training.heads import Head, HeadInTraining, project_heads


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def test_alignment_is_the_published_formula_with_no_gradient_through_the_codes():
    text, photo = normal(6, 8).requires_grad_(), normal(6, 8, seed=1)
    loss = losses.alignment(text, photo, straight_through=False)
    entropy = torch.nn.functional.binary_cross_entropy
    expected = (entropy(photo.sigmoid(), (text > 0).float()) + entropy(text.sigmoid(), (photo > 0).float())) / 2
    assert torch.allclose(loss, expected)
    assert torch.allclose(*(torch.autograd.grad(value, text)[0] for value in (loss, expected)), atol=1e-7)


def test_the_straight_through_estimator_gives_signs_and_a_gradient():
    logits = normal(20).requires_grad_()
    codes = losses.signs(logits, straight_through=True)
    assert torch.allclose(codes, logits.sign())
    assert torch.autograd.grad(codes.sum(), logits)[0].min() > 0


@pytest.mark.parametrize(("form", "scale", "factor"), [("paper", 8 / 30, 1), ("crovca", 8 / 1.5, 38 / 240)])
def test_the_coding_rate_is_the_published_formula_and_is_worst_when_collapsed(form, scale, factor):
    logits = normal(30, 8)
    rows = (logits / logits.norm(dim=1, keepdim=True)).numpy()
    expected = -factor * np.linalg.slogdet(np.eye(8) + scale * rows.T @ rows)[1] / 2
    assert losses.coding_rate(logits, form).item() == pytest.approx(expected, rel=1e-4)
    assert losses.coding_rate(logits[:1].expand(30, -1), form) > expected


def test_ranking_drift_is_zero_only_for_the_same_ranking():
    scores = normal(5, 7)
    assert losses.ranking_drift(scores + 3, scores) == pytest.approx(0, abs=1e-6)
    assert losses.ranking_drift(-scores, scores) > 0.5


@settings(max_examples=20)
@given(st.integers(0, 1000), st.sampled_from([(True, 0), (True, 5), (False, 5)]), st.booleans())
def test_the_runtime_computes_what_a_head_in_training_does(seed, shape, batch_norm):
    torch.manual_seed(seed)
    direct, hidden = shape
    head, embeddings = Head(6, 8, direct=direct), 1 + normal(16, 6, seed=seed) / 10
    if hidden:
        head.add_mlp(6, hidden, 8, at_zero=False)
    training = HeadInTraining(head, embeddings, batch_norm)
    training(embeddings)
    weights = {f"head.{name}": value.numpy() for name, value in training.folded().state_dict().items()}
    assert np.allclose(
        head_logits(weights, "head", embeddings.numpy()), training.eval()(embeddings).detach(), atol=1e-4
    )


def test_heads_with_no_training_keep_the_scores():
    torch.manual_seed(0)
    photos, texts = 2 + normal(400, 16), normal(300, 16, seed=1)
    photo_head, text_head = project_heads(photos, texts, 128)
    ours, theirs = text_head(texts) @ photo_head(photos).sign().T, texts @ (photos - photos.mean(0)).T
    assert np.corrcoef(ours.detach().flatten(), theirs.flatten())[0, 1] > 0.9
