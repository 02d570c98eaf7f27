export async function ask(path, options = {}) {
  const response = await fetch(`api/${path}`, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server does not answer. Is it still running?");
  });
  if (response.ok) return response.status === 204 ? null : response.json();
  const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
  throw Object.assign(new Error(detail), { status: response.status });
}

export const thumbnailUrl = (keyframe) => `api/keyframes/${keyframe}/thumbnail`;
export const previewUrl = (keyframe) => `api/keyframes/${keyframe}/preview`;
export const mediaUrl = (file) => `api/files/${file}/media`;
