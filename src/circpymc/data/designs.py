"""The two ways to make a design."""

from circpymc.data.design import design as design
from circpymc.data.design_from import design_from as design_from
