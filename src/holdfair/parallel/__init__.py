"""Several processes: holdfair's own `process_group`, and the `ddp_group` of a user's loop."""
