"""A target's `Prototype`, on embeddings from the real identity models."""

import numpy as np
import pytest

from oavat_drivers.simulation.portrait import render_portrait
from oavat_models.boxes import Box
from oavat_models.images import get_image_box
from oavat_models.options import Method, ModelOptions
from oavat_models.predictors.factory import load_identity
from oavat_models.target import View
from oavat_skills.tracking.prototype import Prototype


@pytest.fixture(scope="module")
def views():
    images = [render_portrait("person", number, 0) for number in (1, 2)]
    return [View(image, get_image_box(image)) for image in images]


@pytest.fixture(scope="module", params=[None, "colour"])
def identity(request):
    return load_identity(ModelOptions(identity=request.param))


@pytest.fixture(scope="module")
def embeddings(identity, views):
    return [identity.compute_embeddings(view.image, [view.box])[0] for view in views]


def test_updates_never_change_the_similarity_to_the_photos(identity, views, embeddings):
    prototype = Prototype(views[:1], identity, Method())
    similarities = list(map(prototype.compute_reference_similarity, embeddings))
    for _ in range(20):
        prototype.update(embeddings[1])
    assert list(map(prototype.compute_reference_similarity, embeddings)) == similarities
    assert similarities[0] > similarities[1]


@pytest.mark.parametrize(("rule", "weight"), [("ungated", 0.2), ("mean", 0.5)])
def test_update_follows_the_papers_formula(identity, views, embeddings, rule, weight):
    prototype = Prototype(views[:1], identity, Method(update=rule))
    for embedding in embeddings:
        prototype.update(embedding)
    expected = (1 - weight) * embeddings[0] + weight * embeddings[1]
    assert prototype.compute_learned_similarity(expected / np.linalg.norm(expected)) == pytest.approx(
        1, abs=1e-3
    )


def test_an_enrolled_view_outlasts_updates_until_the_adaptation_is_reset(identity, views, embeddings):
    prototype = Prototype(views[:1], identity, Method())
    prototype.update(embeddings[0])
    prototype.enroll_latest()
    for _ in range(500):
        prototype.update(embeddings[1])
    assert prototype.compute_learned_similarity(embeddings[0]) == pytest.approx(1, abs=0.02)
    prototype.reset_adaptation()
    assert prototype.compute_learned_similarity(embeddings[0]) is None


def test_box_outside_the_image_has_a_unit_embedding(views):
    [embedding] = load_identity(ModelOptions()).compute_embeddings(views[0].image, [Box(-500, -500, 20, 40)])
    assert np.linalg.norm(embedding) == pytest.approx(1, abs=0.02)
