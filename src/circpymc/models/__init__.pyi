from .agents import AGENTS as AGENTS
from .agents import Agent as Agent
from .build_model import build_model as build_model
from .jardri import jardri as jardri
from .levels import LEVELS as LEVELS
from .parameters import Parameter as Parameter
from .specification import Options as Options
