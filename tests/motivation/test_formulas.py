"""Compare rewards and losses with reference implementations that apply the networks to one transition at a time."""

import collections
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.motivation.helpers import build_motivation
from tests.support import make_context, make_transitions
from wanderlust.models.augmentations import apply_mask_and_noise, apply_noise_and_blur
from wanderlust.models.encoders import Encoder
from wanderlust.models.self_supervised import compute_barlow_twins_loss, compute_contrastive_loss, compute_vicreg_loss
from wanderlust.motivation.components.frame_clustering import FrameClusterer

ACTIONS = [0, 2, 1, 1, 0, 2]


@pytest.fixture
def batch():
    return make_transitions(torch.randint(256, (8, 4, 32, 32), dtype=torch.uint8), ACTIONS, env_count=2)


def build_with_policy_encoder(model, **settings):
    return build_motivation(model, make_context(32, 3, 2, Encoder("small", (4, 32, 32))), **settings)


def apply_per_row(network, *inputs):
    return torch.cat([network(*(tensor[None] for tensor in row)) for row in zip(*inputs, strict=True)])


def get_last_frames(observations):
    return observations[:, 3:] / 255


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-6)


def assert_loss_and_gradients(motivation, actual_loss, expected_loss):
    assert_close(actual_loss, expected_loss)
    parameters = [parameter for _, parameter in motivation.trainable()]
    actual_gradients = torch.autograd.grad(actual_loss, parameters)
    expected_gradients = torch.autograd.grad(expected_loss, parameters)
    for actual, expected in zip(actual_gradients, expected_gradients, strict=True):
        assert (actual - expected).norm() <= 2e-3 * expected.norm() + 1e-6


def compute_reference_stdim_loss(encoder, stdim, frames, next_frames):
    _, local_maps = encoder.forward_with_local_map(frames)
    next_features, next_local_maps = encoder.forward_with_local_map(next_frames)
    return stdim(local_maps, next_local_maps, next_features)


@pytest.mark.parametrize(("reduction", "factor"), [("half_sum", 256 / 2), ("mean", 1)])
def test_rnd_reward_and_loss(batch, reduction, factor):
    rnd = build_with_policy_encoder("rnd", input="centred", error=reduction)
    rnd.observe(batch)
    frames = get_last_frames(batch.next_observations)
    frames = frames - frames.mean(0)
    errors = (apply_per_row(rnd.predictor, frames) - apply_per_row(rnd.target, frames)) ** 2
    assert_close(rnd.price(batch), factor * errors.mean(1))
    assert_loss_and_gradients(rnd, rnd.losses(batch)["loss"], errors.mean())


def test_qrnd_reward_and_loss(batch):
    qrnd = build_with_policy_encoder("qrnd")
    qrnd.observe(batch)
    frames = get_last_frames(batch.observations)
    actions = torch.eye(3)[ACTIONS] - 1 / 3
    errors = (apply_per_row(qrnd.predictor, frames, actions) - apply_per_row(qrnd.target, frames, actions)) ** 2
    assert_close(qrnd.price(batch), errors.sum(1) / 8)
    assert_loss_and_gradients(qrnd, qrnd.losses(batch)["loss"], errors.mean())


@pytest.mark.parametrize("target_name", ["vicreg", "vinv", "stdim", "barlow", "contrastive"])
def test_cnd_reward_and_loss(batch, target_name):
    cnd = build_with_policy_encoder("cnd", target=target_name)
    encoder = cnd.target.encoder
    frames = get_last_frames(batch.observations)
    next_frames = get_last_frames(batch.next_observations)
    features = apply_per_row(encoder, frames)
    next_features = apply_per_row(encoder, next_frames)
    errors = (apply_per_row(cnd.predictor, next_frames) - next_features.detach()) ** 2
    assert_close(cnd.price(batch), errors.mean(1))

    torch.manual_seed(1)
    distillation_loss = errors.mean()
    if target_name == "vicreg":
        target_loss = compute_vicreg_loss(features, next_features)
    elif target_name == "vinv":
        probabilities = cnd.target.inverse(torch.cat([features, next_features], 1)).softmax(1)
        target_loss = compute_vicreg_loss(features, next_features) - 0.5 * probabilities[range(6), ACTIONS].log().mean()
    elif target_name == "stdim":
        stdim_loss = compute_reference_stdim_loss(encoder, cnd.target.stdim, frames, next_frames)
        target_loss = stdim_loss - 1e-4 * features.std(1).mean()
        distillation_loss = errors.sum()
    elif target_name == "barlow":
        views = [encoder(apply_noise_and_blur(next_frames)) for _ in range(2)]
        target_loss = compute_barlow_twins_loss(*views)
    else:  # one positive and one negative pair; the predictor trains on a quarter of the batch
        positive_row, *negative_rows = torch.randint(6, (3,)).tolist()
        views = [encoder(apply_mask_and_noise(next_frames[[positive_row, row]])) for row in negative_rows]
        target_loss = compute_contrastive_loss(*views, torch.tensor([0.0, 1.0]))
        distillation_loss = errors[torch.randperm(6)[:2]].mean()
    torch.manual_seed(1)
    losses = cnd.losses(batch)
    assert_close(losses["target_loss"], target_loss)
    assert_loss_and_gradients(cnd, losses["loss"], target_loss + distillation_loss)


def test_fed_ref_reward_and_loss(batch):
    fed_ref = build_with_policy_encoder("fed_ref")
    stacks = batch.next_observations / 255
    errors = (apply_per_row(fed_ref.predictor, stacks) - apply_per_row(fed_ref.context.policy_encoder, stacks)) ** 2
    assert_close(fed_ref.price(batch), errors.mean(1))
    assert_loss_and_gradients(fed_ref, fed_ref.losses(batch)["loss"], errors.sum())


@pytest.mark.parametrize("model", ["forward", "fwd", "icm"])
def test_forward_model_reward_and_loss(batch, model):
    motivation = build_with_policy_encoder(model)
    stacks = batch.observations / 255
    next_stacks = batch.next_observations / 255
    encoder = motivation.context.policy_encoder if model == "forward" else motivation.encoder
    features = apply_per_row(encoder, stacks)
    next_features = apply_per_row(encoder, next_stacks)
    predictions = apply_per_row(motivation.model.layers, torch.cat([features, torch.eye(3)[ACTIONS]], 1))
    assert_close(motivation.price(batch), torch.tanh(((predictions - next_features) ** 2).mean(1)))
    if model == "forward":
        expected_loss = F.mse_loss(predictions, next_features.detach())
    elif model == "fwd":
        stdim_loss = compute_reference_stdim_loss(encoder, motivation.stdim, stacks, next_stacks)
        expected_loss = F.mse_loss(predictions, next_features) + stdim_loss
    else:
        probabilities = motivation.inverse(torch.cat([features, next_features], 1)).softmax(1)
        inverse_loss = -probabilities[range(6), ACTIONS].log().mean()
        expected_loss = 0.8 * inverse_loss + 0.2 * F.mse_loss(predictions, next_features.detach())
    assert_loss_and_gradients(motivation, motivation.losses(batch)["loss"], expected_loss)


def extract_pixel_features(stack):
    return {(pixel_index, intensity // 32) for pixel_index, intensity in enumerate(stack[3].flatten().tolist())}


def test_pixel_count_reward():
    rng = np.random.default_rng(0)
    observations = torch.zeros((2 * 41, 4, 32, 32), dtype=torch.uint8)
    for observation in observations:  # only 12 pixels vary, so that features recur
        observation[3, 0, :12] = torch.from_numpy(rng.integers(256, size=12) * (rng.random(12) < 0.6))
    rollout = make_transitions(observations, env_count=2, ended=[6, 21, 30, 31, 58])

    pixel_count = build_motivation("pixel_count")
    episode_counts = collections.Counter()
    visited_features = {}
    for step_batch in rollout.iter_chunks(2):
        visited_features |= {
            env_index: extract_pixel_features(step_batch.observations[env_index])
            for env_index in range(2)
            if step_batch.first[env_index]
        }
        new_features = [
            extract_pixel_features(step_batch.next_observations[env_index]) - visited_features[env_index]
            for env_index in range(2)
        ]
        inverse_count_sums = [
            sum(1 / (episode_counts[feature] + 1) for feature in features) for features in new_features
        ]
        expected = torch.tensor([min(1, math.sqrt(total) / 3) for total in inverse_count_sums]) * ~step_batch.ended
        assert_close(pixel_count.price(step_batch), expected)
        pixel_count.remember(step_batch)
        for env_index in range(2):
            episode_counts.update(new_features[env_index])
            visited_features[env_index] |= new_features[env_index]
    assert pixel_count.counts.sum() == episode_counts.total()


@pytest.mark.parametrize(("max_features", "expected_sums"), [(None, [2, 5, 11 / 3]), (4, [2, 10 / 3, 44 / 21])])
def test_pixel_count_feature_limit(max_features, expected_sums):
    """Three episodes set 2, 6 and 7 pixels, whose inverse counts are 1 1, then ½ ½ 1 1 1 1, then ⅓ ⅓ ½ ½ ½ ½ 1."""
    pixel_count = build_motivation("pixel_count", make_context(32), most_features=max_features)
    for white_pixel_count, expected_sum in zip((2, 6, 7), expected_sums, strict=True):
        frames = torch.zeros((2, 4, 32, 32), dtype=torch.uint8)
        frames[1, 3, 0, :white_pixel_count] = 255
        assert_close(pixel_count.follow(make_transitions(frames)), torch.tensor([math.sqrt(expected_sum) / 3]))


@pytest.mark.parametrize(("max_scenes", "expected"), [(1, [1, 0, 0, 0]), (2, [1, 1, 0, 0]), (3, [1, 1, 0, 1])])
def test_pixel_count_counts_per_scene(max_scenes, expected):
    frames = torch.zeros((12, 4, 32, 32), dtype=torch.uint8)
    for room_frames, room in zip(frames.split(3), (0, 1, 0, 2), strict=True):
        room_frames[:, 3, 16 + 4 * room : 20 + 4 * room] = 100
        room_frames[1, 3, 0, 0] = 255  # the player is at this position for one frame
    pixel_count = build_motivation("pixel_count", make_context(32), scenes=max_scenes)
    assert_close(pixel_count.follow(make_transitions(frames))[::3], torch.tensor(expected) / 3)


def test_clusters_are_created_up_to_capacity():
    frames = torch.tensor([1, 2, 1, 3], dtype=torch.uint8)[:, None].repeat(1, 100)
    frames[2, :5] = 7
    frames[3, :50] = 1
    assert FrameClusterer(9, 100, 0.05).update_clusters(frames).tolist() == [0, 1, 0, 2]
    small_clusterer = FrameClusterer(2, 100, 0.05)
    assert small_clusterer.update_clusters(frames).tolist() == [0, 1, 0, 0]
    assert small_clusterer(frames).tolist() == [0, 1, 0, 0]
