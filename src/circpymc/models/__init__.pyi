from .agents import AGENTS as AGENTS
from .agents import Agent as Agent
from .build import build_model as build_model
from .levels import LEVELS as LEVELS
from .parameters import Parameter as Parameter
from .specification import Options as Options
from .transform import jardri as jardri
