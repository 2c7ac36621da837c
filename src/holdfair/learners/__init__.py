"""One file for each kind of model. `core.models` names them, and `base` says what each offers."""
