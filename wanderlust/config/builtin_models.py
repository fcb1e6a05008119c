"""The definition of each built-in `--model`."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from wanderlust.agents.base import Agent
from wanderlust.agents.on_policy.dop import DOP
from wanderlust.agents.on_policy.representation_ppo import RepresentationPPO
from wanderlust.agents.on_policy.settings import DOPSettings, RepresentationSettings
from wanderlust.agents.settings import AgentSettings
from wanderlust.motivation.base import Motivation
from wanderlust.motivation.methods.byol_explore import BYOLExplore
from wanderlust.motivation.methods.cfn import CFN
from wanderlust.motivation.methods.cnd import CND
from wanderlust.motivation.methods.count import HashCount
from wanderlust.motivation.methods.deir import DEIR
from wanderlust.motivation.methods.disagreement import Disagreement
from wanderlust.motivation.methods.drnd import DRND
from wanderlust.motivation.methods.e3b import E3B
from wanderlust.motivation.methods.etd import ETD
from wanderlust.motivation.methods.fed_ref import FedRef
from wanderlust.motivation.methods.forward import Forward
from wanderlust.motivation.methods.fwd import FWD
from wanderlust.motivation.methods.icm import ICM
from wanderlust.motivation.methods.ngu import NGU
from wanderlust.motivation.methods.noveld import NovelD
from wanderlust.motivation.methods.pixel_count import PixelCount
from wanderlust.motivation.methods.qrnd import QRND
from wanderlust.motivation.methods.re3 import RE3
from wanderlust.motivation.methods.ride import RIDE
from wanderlust.motivation.methods.rnd import RND


@dataclass(frozen=True)
class ModelSpec:
    """The definition of one model name."""

    summary: str
    motivation: type[Motivation] | None  # the intrinsic reward class
    make_agent: Callable[..., Agent] | None = None  # the PPO variant, if the method also changes the agent
    agent_settings_class: type[AgentSettings] | None = None  # the settings of that variant
    variant_of: str | None = None  # the model whose preset values this one uses
    fixed: Mapping[str, str] = field(default_factory=dict)  # the values that distinguish it from `variant_of`
    components: Mapping[str, ModelSpec] = field(default_factory=dict)  # the operands of a sum or product
    is_custom: bool = False  # whether `register_model` added it

    @property
    def is_standalone(self) -> bool:
        """Whether the model is only an intrinsic reward, which any agent, combination or training loop can use."""
        return bool(self.motivation and not self.make_agent)

    def get_user_declared_keys(self) -> set[str]:
        """Return the dotted keys that a custom model's settings class declares. Presets do not override those."""
        classes = self.motivation.Settings.__mro__ if self.is_custom and self.motivation else ()
        user_classes = (cls for cls in classes if cls.__module__.partition(".")[0] != "wanderlust")
        return {f"motivation.{name}" for cls in user_classes for name in inspect.get_annotations(cls)}


def _make_cnd_variant(target: str, summary: str) -> ModelSpec:
    return ModelSpec(summary, CND, variant_of="cnd", fixed={"motivation.target": target})


MODELS = {
    "baseline": ModelSpec("no intrinsic reward", None),
    "rnd": ModelSpec("random network distillation", RND),
    "qrnd": ModelSpec("RND over state-action pairs", QRND),
    "sr_rnd": ModelSpec(
        "RND, with the policy on self-supervised features", RND, RepresentationPPO, RepresentationSettings
    ),
    "cnd": ModelSpec("distillation of a self-supervised target network (by default trained with VICReg)", CND),
    "snd_vic": _make_cnd_variant("vicreg", "cnd with the VICReg target"),
    "snd_std": _make_cnd_variant("stdim", "cnd with the ST-DIM target"),
    "snd_v": _make_cnd_variant("contrastive", "cnd with the contrastive target"),
    "fed_ref": ModelSpec("distillation of the policy's features", FedRef),
    "forward": ModelSpec("a forward model on the policy's features", Forward),
    "fwd": ModelSpec("a forward model on ST-DIM features", FWD),
    "icm": ModelSpec("a forward model on inverse-dynamics features", ICM),
    "dop": ModelSpec("several policy heads with QRND rewards, and a head-selecting controller", QRND, DOP, DOPSettings),
    "pixel_count": ModelSpec("visit counts of pixel features, with no network", PixelCount),
    "drnd": ModelSpec("distillation of several random networks", DRND),
    "noveld": ModelSpec("the increase in RND novelty, on the first visit to a state in an episode", NovelD),
    "disagreement": ModelSpec("the variance of an ensemble of forward models", Disagreement),
    "ngu": ModelSpec("Never Give Up: episodic nearest-neighbour novelty, multiplied by an RND term", NGU),
    "e3b": ModelSpec("exploration via elliptical episodic bonuses", E3B),
    "ride": ModelSpec("the change in ICM features, discounted by the episodic visit count", RIDE),
    "re3": ModelSpec("nearest-neighbour distance in the feature space of a random encoder", RE3),
    "count": ModelSpec("visit counts of hashed states", HashCount),
    "cfn": ModelSpec("coin flip networks: pseudo-counts from the mean of each state's random labels", CFN),
    "byol_explore": ModelSpec("the multi-step prediction error of a recurrent world model", BYOLExplore),
    "deir": ModelSpec("episodic distance between observations, divided by that between their histories", DEIR),
    "etd": ModelSpec("the learned temporal distance to the nearest state of the episode", ETD),
}
