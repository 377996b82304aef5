"""The `#TOY` directives for a plan."""

from hpcgen.schedulers.toy import ToyDescriptor

from hpcgen.model import Directive, Scheduler


class Toy(ToyDescriptor, Scheduler):
    repeatable = frozenset({"--after"})

    def directives(self, plan, report):
        header = [Directive("--name", plan.name, "name"), Directive("--log", plan.output, "output")]
        if plan.settings.colour:
            header.append(Directive("--colour", plan.settings.colour))
        return header + [Directive("--after", id.job) for id in plan.job.after.ok]


SCHEDULER = Toy()
