"""Read a pyfunc's metadata. MLflow wraps a plain function in a pyfunc that has none."""

from typing import Any


def has_flavor(model: Any, *flavor_names: str) -> bool:
    """Return whether the model was logged with one of the flavors."""
    flavors = getattr(getattr(model, "metadata", None), "flavors", ())
    return any(name in flavors for name in flavor_names)


def is_sklearn(model: Any) -> bool:
    """Return whether the model inside the pyfunc may have scikit-learn's interface."""
    return has_flavor(model, "sklearn", "xgboost", "lightgbm")


def is_remote(model: Any) -> bool:
    """Return whether the pyfunc is the client of a model server, as with `env_manager`."""
    return hasattr(type(model), "pid")


def get_raw_model(model: Any) -> Any:
    """Return the model inside the pyfunc, or None if the flavor does not expose it."""
    try:
        return model.get_raw_model()
    except (AttributeError, NotImplementedError):
        return None


def get_input_schema(model: Any) -> Any:
    """Return the signature's input schema, or None."""
    metadata = getattr(model, "metadata", None)
    return metadata.get_input_schema() if metadata else None


def get_input_names(model: Any) -> list[str]:
    """Return the names of the signature's inputs, or an empty list if they have none."""
    schema = get_input_schema(model)
    return schema.input_names() if schema and schema.has_input_names() else []


def get_param_defaults(model: Any) -> dict[str, Any]:
    """Return the default value of each inference parameter in the signature."""
    metadata = getattr(model, "metadata", None)
    schema = metadata.get_params_schema() if metadata else None
    return {param.name: param.default for param in schema or ()}
