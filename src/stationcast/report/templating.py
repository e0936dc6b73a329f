"""The Jinja environment of the report and of the web app's pages."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


def create_template_environment(package: str, directory: str = "") -> Environment:
    """Create an autoescaping environment with `package`'s templates and the shared macros."""
    loaders = [PackageLoader(package, directory), PackageLoader("stationcast.report", "")]
    environment = Environment(
        loader=ChoiceLoader(loaders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["type_name"] = lambda element: type(element).__name__
    return environment
