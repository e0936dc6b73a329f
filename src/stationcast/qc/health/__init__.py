"""Detection of failing sensors from daily comparisons with neighbours or NWP."""
