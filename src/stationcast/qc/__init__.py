"""Quality control: tests of readings, repairs, imputation and sensor health."""
