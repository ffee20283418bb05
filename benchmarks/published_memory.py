"""The memory of SKN as published, with K = 9 on Squirrel: python benchmarks/published_memory.py"""

from common import peak_gigabytes

import hyperform

if __name__ == "__main__":
    hyperform.fit("squirrel", model="skn", kernel_size=9, hidden=16, layers=3, dropout=0.2, epochs=3, splits=1)
    print(f"Three training steps, with validation and prediction: {peak_gigabytes():.2f} GB at the peak")
