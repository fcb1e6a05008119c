import pytest
import torch
from torch.testing import assert_close

from wanderlust.models.distributions import Categorical
from wanderlust.models.encoders import Encoder
from wanderlust.models.heads import ActorCritic
from wanderlust.utils.optimiser import Adam


def make_pixels(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


def test_encoder_sizes_match_the_papers():
    with torch.device("meta"):
        wide_encoder = Encoder("wide", (4, 96, 96))
        nature_encoder = Encoder("nature", (4, 84, 84))
        features, local_map = wide_encoder.forward_with_local_map(torch.empty(2, 4, 96, 96))
    assert features.shape == (2, 512)
    assert local_map.shape == (2, 12 * 12, 64)
    assert wide_encoder.linear[0].in_features == 12 * 12 * 128
    assert sum(parameter.numel() for parameter in nature_encoder.parameters()) == 1_684_128


@pytest.mark.parametrize(
    ("encoder_name", "channel_count"), [("small", 4), ("small", 1), ("tiny", 1), ("nature", 4), ("rnd", 1)]
)
def test_encoder_divides_uint8_by_255(encoder_name, channel_count):
    encoder = Encoder(encoder_name, (channel_count, 50, 38))
    pixels = make_pixels(3, channel_count, 50, 38)
    feature_maps = pixels / 255
    for layer in encoder.convolutions:
        feature_maps = (
            torch.nn.Conv2d.forward(layer, feature_maps) if isinstance(layer, torch.nn.Conv2d) else layer(feature_maps)
        )
    expected = encoder.linear(feature_maps.permute(0, 2, 3, 1).flatten(1))
    assert_close(encoder(pixels), expected)
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(encoder(pixels).float(), expected, rtol=0.05, atol=0.05)


@pytest.mark.parametrize(("size", "expected_layer_indices"), [(7, [1, 2]), (16, [1, 2]), (32, [2]), (64, [])])
def test_small_padded_convolutions_use_fp32(size, expected_layer_indices):
    inputs = make_pixels(3, 3, size, size)
    float32_layer_indices = []
    for layer_index, layer in enumerate(Encoder("small", (3, size, size)).convolutions[::2]):
        with torch.autocast("cpu", torch.bfloat16):
            outputs = layer(inputs)
        if outputs.dtype == torch.float32:
            float32_layer_indices.append(layer_index)
            assert torch.equal(outputs, layer(inputs.float()))
        inputs = outputs
    assert float32_layer_indices == expected_layer_indices


def test_small_image_has_fp32_gradient():
    layer = Encoder("wide", (3, 2, 2)).convolutions[0]
    pixels = make_pixels(5, 3, 2, 2)
    with torch.autocast("cpu", torch.bfloat16):
        autocast_maps = layer(pixels)
    (actual,) = torch.autograd.grad(autocast_maps.square().sum(), layer.weight)
    (expected,) = torch.autograd.grad(layer(pixels).square().sum(), layer.weight)
    assert torch.equal(actual, expected)


def test_orthogonal_initialisation():
    layer = Encoder("small", (4, 64, 64), gain=0.5).linear[0]
    assert_close(layer.weight @ layer.weight.T, 0.25 * torch.eye(256))
    assert not layer.bias.any()


def test_logits_and_values_are_fp32():
    with torch.autocast("cpu", torch.bfloat16):
        distribution, values = ActorCritic(8, 3, 2)(torch.randn(4, 8))
    assert distribution.log_probs.dtype == values.dtype == torch.float32


def test_categorical_sample_frequencies():
    probabilities = torch.tensor([0.7, 0.2, 0.1, 0.0])
    counts = Categorical(probabilities.log().expand(20_000, 4)).sample().bincount(minlength=4)
    assert_close(counts / 20_000, probabilities, rtol=0, atol=0.01)


@pytest.mark.parametrize("encoder_name", ["wide", "nature"])
def test_chunking_preserves_outputs_and_gradients(encoder_name, monkeypatch):
    encoder = Encoder(encoder_name, (4, 40, 40))
    images = make_pixels(7, 4, 40, 40)

    def compute_outputs_and_gradients():
        outputs = [encoder(images), *encoder.forward_with_local_map(images)]
        loss = sum(output.square().mean() for output in outputs)
        return outputs, torch.autograd.grad(loss, [*encoder.parameters()])

    expected = compute_outputs_and_gradients()
    monkeypatch.setattr("wanderlust.models.encoders._MAX_CHUNK_ACTIVATIONS", 3 * encoder.activation_count)
    assert_close(compute_outputs_and_gradients(), expected)


def test_adam_loads_contiguous_moments():
    """Checkpoints store contiguous tensors, but convolution weights are channels-last."""
    network = Encoder("tiny", (4, 16, 16))
    resumed_network = Encoder("tiny", (4, 16, 16))
    optimiser = Adam(network.named_parameters(), 0.01)
    resumed_optimiser = Adam(resumed_network.named_parameters(), 0.01)
    images = torch.randn(2, 4, 16, 16)
    optimiser.minimise(network(images).sum())
    resumed_network.load_state_dict(network.state_dict())
    contiguous_state = {
        name: {key: tensor.contiguous() for key, tensor in moments.items()}
        for name, moments in optimiser.state_dict().items()
    }
    resumed_optimiser.load_state_dict(contiguous_state)

    optimiser.minimise(network(images).sum())
    resumed_optimiser.minimise(resumed_network(images).sum())
    assert_close(resumed_network.state_dict(), network.state_dict(), rtol=0, atol=0)


def test_adam_matches_torch():
    actual = torch.nn.Parameter(torch.arange(3.0))
    expected = torch.nn.Parameter(torch.arange(3.0))
    optimiser = Adam([("weight", actual)], 0.1, epsilon=0.01)
    reference_optimiser = torch.optim.Adam([expected], 0.1, eps=0.01)
    for _ in range(3):
        optimiser.minimise(actual.square().sum())
        reference_optimiser.zero_grad()
        expected.square().sum().backward()
        reference_optimiser.step()
    assert_close(actual, expected)
