"""torch definitions of the networks, imported only to train or convert them."""
