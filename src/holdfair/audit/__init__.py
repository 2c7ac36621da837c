"""Whether a holdout covers the population that it is to steer toward, and how to make it do so.

`regions` needs scikit-learn, which is slow to load, so it is imported by module.
"""

from holdfair.audit.coverage import audit_counts
from holdfair.audit.holdout import audit_holdout
from holdfair.audit.planning import Plan, plan_holdout
from holdfair.audit.result import Audit

__all__ = ["Audit", "Plan", "audit_counts", "audit_holdout", "plan_holdout"]
