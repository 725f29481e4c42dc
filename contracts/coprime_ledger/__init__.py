"""The consortium's contracts: typed bindings, the events that they record, and their state."""
