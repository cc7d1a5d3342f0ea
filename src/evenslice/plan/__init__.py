"""Every cache key, and the graph of tasks. This package is why forgetting is exact.

Each artifact is a pure function of the surviving records and the settings, and its file is named
by a *key*: the hash of everything that it depends on.

    context       the settings, library versions and the hardware
    records       the keys of each dataset's stored records
    plan_inputs   the context and each dataset's surviving records
    chains        each checkpoint's key: its rows' contents, its recipe and its parents' keys
    planner       keys of the scores, predictions and summaries; together, the plan
    published     keys of the results and the report

To forget a record, drop it and plan again. A checkpoint that never saw the record keeps its key and
is reused. One that saw it, or follows one that did, gets a new key and is trained again. Files that
the plan no longer names are erased. What remains is what a first run on the survivors would write.

That argument needs three things, which the packages before this one provide:

1. A stored row depends only on its source row and the settings, so a deletion is a filter
   (`datasets`).
2. Whatever depends on other rows, such as the classes or an undersampling rate, is computed again
   from the survivors, and enters the keys that it affects (`datasets`, `sharding`).
3. A learner reads only its recipe, its rows and its parents, and is deterministic (`learners`).

Two more things make a deletion cheap, though it would be exact without them. By default a record's
split, shard and slice come from a hash of its subject, so no other record moves when one leaves.
And the values of point 2 are rounded, so they seldom change.

A checkpoint's key ignores what cannot change its bytes: the arm's name, the row order and the time.
"""
