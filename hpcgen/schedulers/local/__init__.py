"""This machine, with no scheduler."""

from hpcgen.spec.descriptor import Descriptor


class LocalDescriptor(Descriptor):
    name = "local"
    title = "this machine"
    submit_hint = "bash FILE"
    allocates = False


DESCRIPTOR = LocalDescriptor()
