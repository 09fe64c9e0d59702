"""The IV-NLP paper's three networks. It names their kinds, but not their layers' sizes."""

import keras
import numpy as np
import tensorflow as tf
from gensim.models import KeyedVectors, Word2Vec
from keras import layers

SEED, BATCH_SIZE, PATIENCE, LENGTH = 42, 256, 5, 48
ARCHITECTURES = ("CNN", "CNN-LSTM", "CNN-LSTM-MLP")


def vectoriser(texts):
    layer = layers.TextVectorization(max_tokens=20_000, output_sequence_length=LENGTH)
    layer.adapt(tf.constant(texts))
    return layer


def word_vectors(vectorise, texts, path=None):
    """A row for each of the layer's words: read from a word2vec or GloVe file, or trained here."""
    words = list(map(str, vectorise.get_vocabulary()))
    if path:
        with open(path, "rb") as file:
            has_header = len(file.readline().split()) == 2
        vectors = KeyedVectors.load_word2vec_format(
            path, binary=str(path).endswith(".bin"), no_header=not has_header
        )
    else:
        sentences = [[words[n] for n in row if n] for row in vectorise(tf.constant(texts)).numpy()]
        vectors = Word2Vec(sentences, vector_size=200, sg=1, min_count=2, seed=SEED, workers=1).wv
    matrix = np.random.default_rng(SEED).normal(0, 0.05, (len(words), vectors.vector_size))
    for number, word in enumerate(words):
        if word in vectors:
            matrix[number] = vectors[word]
    return matrix


def build(architecture, vectorise, vectors, classes):
    """A model from raw text to probabilities: a sigmoid for two classes, else a softmax."""
    keras.utils.set_random_seed(SEED)
    text = keras.Input((), dtype="string")
    embedding = layers.Embedding(*vectors.shape)
    x = layers.SpatialDropout1D(0.2)(embedding(vectorise(text)))
    embedding.set_weights([vectors])
    x = layers.Conv1D(64, 3, padding="same", activation="relu")(x)
    if "LSTM" in architecture:
        x = layers.LSTM(64, return_sequences=True)(layers.MaxPooling1D(2)(x))
    x = layers.Dropout(0.4)(layers.GlobalMaxPooling1D()(x))
    if "MLP" in architecture:
        x = layers.Dense(32, activation="relu")(layers.Dense(64, activation="relu")(x))
    binary = classes == 2
    model = keras.Model(
        text,
        layers.Dense(1 if binary else classes, activation="sigmoid" if binary else "softmax")(x),
    )
    model.compile(
        "adam",
        "binary_crossentropy" if binary else "sparse_categorical_crossentropy",
        metrics=["accuracy"],
    )
    return model


def cyclical_rate(epoch, low=1e-4, high=1.5e-3, half_cycle=3):
    return low + (high - low) * (1 - abs(epoch % (2 * half_cycle) / half_cycle - 1))


def train(model, architecture, training, validation, epochs, checkpoint):
    """Yields a name for the model in each state worth keeping."""
    cyclical = "MLP" in architecture
    callbacks = [
        keras.callbacks.EarlyStopping(patience=PATIENCE, restore_best_weights=not cyclical)
    ]
    if cyclical:
        callbacks += [
            keras.callbacks.LearningRateScheduler(lambda epoch, _: cyclical_rate(epoch)),
            keras.callbacks.ModelCheckpoint(
                checkpoint, "val_accuracy", save_best_only=True, save_weights_only=True
            ),
        ]
    training, validation = (
        tf.data.Dataset.from_tensor_slices(each) for each in (training, validation)
    )
    batches = training.shuffle(50_000, seed=SEED).batch(BATCH_SIZE)
    model.fit(
        batches,
        validation_data=validation.batch(BATCH_SIZE),
        epochs=epochs,
        callbacks=callbacks,
        shuffle=False,
        verbose=2,
    )
    yield f"{architecture} last epoch" if cyclical else architecture
    if cyclical:
        model.load_weights(checkpoint)
        yield f"{architecture} best checkpoint"
