"""Models behind one interface, `base.Model`. `connect.open_model` picks and opens one."""
