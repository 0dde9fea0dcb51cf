"""What stock Ray prints when it refuses a checkpoint. It is stored data: see stock_guard.py."""

NAME = "This policy would act otherwise in stock Ray. Open it with ray-rllib-torch or ray-rllib-tf"
