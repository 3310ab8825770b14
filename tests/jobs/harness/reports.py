"""A job's report.json and report.txt. Every report that a test reads is held to the schema."""

import functools
import json
import re
from pathlib import Path

from harness.paths import ROOT
from harness.programs import Program, marked_line


def rank_set(text):
    """Expands a range string such as '0-2,5'."""
    ranks = set()
    for first, last in re.findall(r"(\d+)(?:-(\d+))?", text):
        ranks.update(range(int(first), int(last or first) + 1))
    return ranks


@functools.cache
def _validators():
    import jsonschema  # slow to load, and many tests read no report

    schemas = [json.loads(path.read_text()) for path in ROOT.glob("schema/report*.json")]
    return [jsonschema.validators.validator_for(schema)(schema) for schema in schemas]


class _Fields(dict):
    """A JSON object whose members are attributes too. An absent one raises."""

    def __getattr__(self, name):
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"no '{name}' in {self}") from None


class Site(_Fields):
    @property
    def ranks(self):
        return rank_set(self["ranks"])


class Finding(_Fields):
    """`finding.culprits` is a set of ranks; `finding["culprits"]` is the range string."""

    @property
    def culprits(self):
        return rank_set(self["culprits"])

    @property
    def victims(self):
        return rank_set(self["victims"])

    @property
    def sites(self):
        return [Site(site) for site in self["sites"]]

    def site_at(self, source, mark, world_rank=None):
        """The site on the marked line of a Program or a source file; fails if there is none."""
        source = source.source if isinstance(source, Program) else Path(source)
        place = (source.name, marked_line(source, mark))
        found = [site for site in self.sites
                 if (Path(site.get("file", "")).name, site.get("line")) == place
                 and (world_rank is None or world_rank in site.ranks)]
        assert found, f"no site at {place} for {mark}, rank {world_rank}: {self['sites']}"
        return found[0]


class Report(_Fields):
    """Made from a report folder, or from the JSON text that `mpiguard report` prints."""

    def __init__(self, origin):
        self.folder = origin if isinstance(origin, Path) else None
        super().__init__(json.loads((origin / "report.json").read_text() if self.folder
                                    else origin))
        for validator in _validators():
            validator.validate(dict(self))

    @property
    def text(self):
        return (self.folder / "report.txt").read_text()

    @property
    def findings(self):
        return [Finding(finding) for finding in self["findings"]]

    @property
    def first(self):
        """The root cause."""
        assert self.findings, "the report has no finding"
        return self.findings[0]

    @property
    def errors(self):
        """The unresolved findings of severity error."""
        return [finding for finding in self.findings
                if finding.severity == "error" and not finding.resolved]
