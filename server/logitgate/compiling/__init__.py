"""From a constraint's source to its compiled form, within limits and without holding others up."""
