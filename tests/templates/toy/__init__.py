"""A scheduler with ids like 7.srv."""

import re

from pydantic import Field

from hpcgen.spec.descriptor import Descriptor, HeaderRules
from hpcgen.spec.fields import Line


class ToySettings(HeaderRules):
    colour: Line = Field(None, description="The colour of every job.")


class ToyDescriptor(Descriptor):
    name = "toy"
    title = "Toy"
    prefix = "#TOY"
    submitter = "toysub"
    submit_hint = "toysub < FILE"
    variables = re.compile(r"TOY_\w+")
    id_form = r"[0-9]+\.[a-z]+"
    id_example = "7.srv"
    settings = ToySettings


DESCRIPTOR = ToyDescriptor()
