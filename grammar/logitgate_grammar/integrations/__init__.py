"""Constraints for other libraries' generation loops. Only these modules import torch."""
