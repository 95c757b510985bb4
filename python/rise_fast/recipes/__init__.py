"""The methods, on tensors. A recipe fits a library on a survey of pictures, and labels with it."""

from dataclasses import replace

from rise_fast.backbone.checkpoint import SHAPES
from rise_fast.errors import RiseError
from rise_fast.library import Library
from rise_fast.recipes.base import Recipe
from rise_fast.recipes.refined import Refined
from rise_fast.recipes.rise import Coarse, Rise
from rise_fast.settings import Settings

RECIPES: dict[str, type[Recipe]] = {"refined": Refined, "rise": Rise, "coarse": Coarse}

# A library is made by these settings. It only suggests the others that it records.
FIXED_BY_LIBRARY = ("recipe", "prototypes", "clustering", "filter", "without")
RECORDED = (*FIXED_BY_LIBRARY, "top_k", "views", "fit_images")


def resolve(settings: Settings, library: Library | None) -> Settings:
    """Fills in what the user left open: from the library, or else from the recipe."""
    if library is not None:
        settings = _inherit(settings, library)
    recipe = settings.recipe or "refined"
    defaults = RECIPES[recipe].defaults
    for name in RECORDED[1:]:
        if name not in defaults and getattr(settings, name) is not None:
            raise RiseError(f"the {recipe} recipe has no option {name}")
    unset = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    return replace(settings, recipe=recipe, **unset)


def _inherit(settings: Settings, library: Library) -> Settings:
    recorded = Settings(
        **{name: library.settings[name] for name in RECORDED & library.settings.keys()}
    )
    inherited = {}
    for name in RECORDED:
        asked, built = getattr(settings, name), getattr(recorded, name)
        if asked is None:
            inherited[name] = built
        elif name in FIXED_BY_LIBRARY and built is not None and asked != built:
            raise RiseError(f"the library was built with {name} {built!r}, not {asked!r}")
    if settings.backbone is None:
        by_width = {shape.width: name for name, shape in SHAPES.items()}
        named = library.backbone.name if library.backbone else by_width.get(library.width)
        inherited["backbone"] = named
    return replace(settings, **inherited)
