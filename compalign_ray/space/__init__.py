"""From a YAML file to a validated space, and from that to the parameters of each trial."""
