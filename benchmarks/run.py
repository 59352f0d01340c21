"""Print the benchmark tables as Markdown: ``python benchmarks/run.py [SECTION ...]``."""

import sys

import adaptive
import designs
import features
import full_bayes
import plug_ins
import product
import waiting
from harness import RSCRIPT

SECTIONS = {
    "default-command": waiting.default_command,
    "groups": waiting.many_groups,
    "wide": waiting.wide_frame,
    "batch": waiting.batched_hyperparameters,
    "levels": waiting.many_levels,
    "flexible": waiting.flexible_growth,
    "mcmc": full_bayes.mcmc,
    "exact": full_bayes.exact,
    "replicates": full_bayes.replicates,
    "plug-ins": plug_ins.hyperparameters,
    "ridge": plug_ins.ridge,
    "npmle": plug_ins.npmle,
    "adaptive": adaptive.against_ashr,
    "designs": designs.against_peers,
    "million-rows": designs.a_million_rows,
    "start-up": product.start_up,
    "command-line": product.command_line,
    "features": features.designs,
    "saved-and-own": features.saved_and_own,
    "lasso": features.beside_the_lasso,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"No section {unknown.pop()!r}; choose from {', '.join(SECTIONS)}.")
    if RSCRIPT is None:
        print("R was not found in .env-r, so metafor, lme4, VGAM, glm.nb, mixsqp and ashr are left out.")
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
