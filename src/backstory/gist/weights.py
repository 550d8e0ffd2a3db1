"""What each feature adds to the log-odds that a passage is worth a line of a gist.

Written by benchmarks/fit_gists.py.
"""

BASE = -4.80
FITTED = {
    "answer": 0.22,
    "cause": 0.81,
    "change": 0.61,
    "clauses": 0.54,
    "early": 0.57,
    "errand": -0.48,
    "first": 0.37,
    "first person": -0.59,
    "full stop": 0.55,
    "hash or link": -0.37,
    "hedge": -0.50,
    "in a section": 0.39,
    "late": -0.65,
    "line number": -0.31,
    "on the request": 0.42,
    "on the subject": 0.55,
    "opens with a file": -0.36,
    "over 12 terms": 0.55,
    "over 18 terms": 0.38,
    "over 8 terms": 0.55,
    "over 9 words": 0.73,
    "pasted": -0.44,
    "person": 0.01,
    "plan": 0.78,
    "quotation": -0.27,
    "reason": 0.29,
    "remark": -1.02,
    "report": 0.66,
    "tests": -1.02,
    "two sentences": 0.50,
    "under cause": 0.55,
    "under option": -0.50,
}
