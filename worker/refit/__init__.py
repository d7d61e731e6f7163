"""From a tenant's judged decisions to a fit and a ranker. It alone may use scipy and LightGBM."""
