"""Forks RLlib's workers from a template: a process that has imported RLlib already.

    switch.py    decides whether a node has templates.
    marks.py     marks the runtime_env of RLlib's actors, and of nothing else.
    launcher.py  runs in the process that raylet starts for a marked actor. It asks the
                 template for a fork and exits, or carries on as an ordinary worker.
    server.py    is the template.
    gpu_use.py   tells whether it has started a GPU, which no fork could use again.

Raylet knows a worker by the ID on its command line, and learns its pid only when it
registers. From then on, it treats a forked worker like any other.
"""
